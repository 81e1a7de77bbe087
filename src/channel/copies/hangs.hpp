// How a channel tells that a copy hangs, and how the process goes on afterwards. The driver cannot cancel a copy, and
// it makes every call that frees, unpins or unmaps memory wait for all work on the GPU.
#pragma once

#include <memory>
#include <optional>

#include "channel/shared/protocol.hpp"

namespace gpupeer::channel {

/// Measures for how long one copy has run without finishing, from checks that its owner makes while it polls.
class StallTimer {
 public:
  /// Whether it is time for the next check. The first call only starts the clock, so a quick copy is never checked.
  [[nodiscard]] bool is_due(Clock::time_point now);

  /// Records a check, and returns the time for which the copy has been seen running without a break. A long gap
  /// between two checks counts as a short one, since the process may have been suspended.
  /// The time since the last check is divided by `slowdown`.
  Clock::duration check(Clock::time_point now, bool running, int slowdown = 1);
  /// What `check` has last returned.
  [[nodiscard]] Clock::duration elapsed() const { return running_for_.value_or(Clock::duration::zero()); }

 private:
  std::optional<Clock::time_point> last_check_;
  std::optional<Clock::duration> running_for_;
};

/// Remembers, for all channels of this process, that work on a GPU may never end. Thread-safe.
void mark_hung(CUdevice device) noexcept;
[[nodiscard]] bool is_marked_hung(CUdevice device) noexcept;

/// Keeps an object until the process ends, and never destroys it. Takes no lock, so a forked child may call it.
void keep_forever(std::shared_ptr<void> object);

/// Destroys an object whose destructor waits for the GPU, on a thread of its own, and waits for that. Once any GPU is
/// marked as hung, it waits only a second more. The caller must pass the last reference.
void destroy_unless_hung(std::shared_ptr<void> object);

}  // namespace gpupeer::channel
