#include "channel/progress_thread.hpp"

#include <utility>

#include "base/threads.hpp"

namespace gpupeer::channel {

ProgressThread::ProgressThread(Notifier& notifier, Activity& activity, std::function<bool()> progress,
                               std::function<void()> on_idle)
    : notifier_(notifier),
      activity_(activity),
      progress_(std::move(progress)),
      on_idle_(std::move(on_idle)),
      thread_(base::start_thread("gpupeer-channel", [this] { run(); })) {}

ProgressThread::~ProgressThread() {
  stopping_ = true;
  notifier_.notify();
  thread_.join();
}

void ProgressThread::run() {
  std::uint64_t calls_seen = 0;
  auto last_active = Clock::now();
  while (!stopping_) {
    const bool may_sleep = Clock::now() - last_active >= liveness_interval;
    if (activity_.may_sleep.load(std::memory_order_relaxed) != may_sleep) activity_.may_sleep = may_sleep;
    const std::uint32_t seen = may_sleep ? notifier_.count() : 0;
    const bool called = std::exchange(calls_seen, activity_.calls.load(std::memory_order_relaxed)) != calls_seen;
    const bool driven = called || activity_.waiters.load() != 0;
    if (!driven) activity_.may_need_catch_up = true;
    const bool any = !driven && progress_();
    const auto now = Clock::now();
    if (called || any) last_active = now;
    if (any) continue;
    if (now - last_active > std::chrono::seconds(1)) on_idle_();
    // While messages flow, the thread sleeps for a fixed time rather than on the notifier, so senders never pay for a
    // wake-up.
    if (!may_sleep || called || (activity_.polling && !driven)) {
      std::this_thread::sleep_for(poll_interval);
    } else if (!stopping_) {
      notifier_.wait(seen, liveness_interval);
    }
  }
}

}  // namespace gpupeer::channel
