// A background thread that keeps messages moving while no thread of the application is waiting for them.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "channel/shared/protocol.hpp"

namespace gpupeer::channel {

/// How often a sleeping thread checks for what sends no notification, such as the end of a copy on the GPU.
inline constexpr std::chrono::microseconds poll_interval(100);
/// How often it is checked whether the peer is still alive, and whether exported memory has been freed.
inline constexpr std::chrono::milliseconds liveness_interval(50);

class ProgressThread {
 public:
  /// What the progress thread and the application's threads tell each other.
  struct Activity {
    std::atomic<std::uint64_t> calls = 0;  ///< Counts the application's calls. While it rises, the thread stays out.
    std::atomic<int> waiters = 0;          ///< How many of the application's threads are making progress themselves.
    std::atomic<bool> polling = false;     ///< Progress may become possible without a notification.
    /// Set by the progress thread before it sleeps for long. While it is not set, the thread needs no notification.
    std::atomic<bool> may_sleep = false;
    /// Set whenever the progress thread takes a turn, since it may put off set-up for the application's threads to do.
    std::atomic<bool> may_need_catch_up = false;

    /// Returns `may_need_catch_up`, and clears it.
    bool take_need_to_catch_up() noexcept {
      return may_need_catch_up.load(std::memory_order_relaxed) && may_need_catch_up.exchange(false);
    }
    /// Only a change of the count matters, so it does without the cost of an atomic addition.
    void note_call() noexcept { calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }
  };

  /// `progress` returns whether anything happened. `on_idle` is called now and then once nothing has for a second.
  ProgressThread(Notifier& notifier, Activity& activity, std::function<bool()> progress, std::function<void()> on_idle);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

 private:
  void run();

  Notifier& notifier_;
  Activity& activity_;
  std::function<bool()> progress_;
  std::function<void()> on_idle_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace gpupeer::channel
