#include "channel/copies/hangs.hpp"

#include <algorithm>
#include <future>
#include <system_error>
#include <utility>

#include "base/threads.hpp"
#include "driver/streams.hpp"

namespace gpupeer::channel {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration check_interval = 10ms;
constexpr Clock::duration longest_counted_gap = 50ms;

std::atomic<std::uint64_t> hung_devices = 0;

std::uint64_t bit_of(CUdevice device) { return std::uint64_t{1} << (static_cast<unsigned>(device) % 64); }

}  // namespace

bool StallTimer::is_due(Clock::time_point now) {
  if (!last_check_) last_check_ = now;
  return now - *last_check_ >= check_interval;
}

Clock::duration StallTimer::check(Clock::time_point now, bool running, int slowdown) {
  const Clock::duration gap = now - std::exchange(last_check_, now).value_or(now);
  if (!running) {
    running_for_.reset();
    return {};
  }
  running_for_ = running_for_ ? *running_for_ + std::min(gap, longest_counted_gap) / slowdown : Clock::duration::zero();
  return *running_for_;
}

void mark_hung(CUdevice device) noexcept { hung_devices |= bit_of(device); }

bool is_marked_hung(CUdevice device) noexcept { return (hung_devices & bit_of(device)) != 0; }

void keep_forever(std::shared_ptr<void> object) {
  // A list keeps the objects reachable, so that leak checkers do not report them.
  struct Node {
    std::shared_ptr<void> object;
    Node* next = nullptr;
  };
  static std::atomic<Node*> newest = nullptr;
  auto* const node = new Node{std::move(object)};
  node->next = newest.exchange(node);
}

void destroy_unless_hung(std::shared_ptr<void> object) {
  const auto task = std::make_shared<std::packaged_task<void()>>([object = std::move(object)]() mutable {
    const driver::RelaxedCapture relaxed;
    object.reset();
  });
  const std::future<void> destroyed = task->get_future();
  try {
    base::start_thread("gpupeer-release", [task] { (*task)(); }).detach();
  } catch (const std::system_error&) {
    if (hung_devices != 0) {
      keep_forever(task);
      return;
    }
    (*task)();
  }
  for (bool last_try = false; !last_try;) {
    last_try = hung_devices != 0;
    if (destroyed.wait_for(1s) == std::future_status::ready) return;
  }
}

}  // namespace gpupeer::channel
