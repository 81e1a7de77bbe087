// Makes something be tried less and less often while it goes to waste, such as a kernel that is launched ahead of its
// work.
#pragma once

#include <algorithm>

namespace gpupeer::base {

/// After a miss, a number of attempts are refused. That pause doubles with each miss, and shrinks with each use.
class Backoff {
 public:
  /// Returns whether to go ahead. Each refusal brings the end of the pause nearer.
  [[nodiscard]] bool try_attempt() {
    if (refusals_left_ == 0) return true;
    --refusals_left_;
    return false;
  }
  void note_use() { pause_ = pause_ * 7 / 8; }
  void note_miss() { refusals_left_ = pause_ = std::min(2 * pause_ + 1, longest_pause); }

 private:
  static constexpr unsigned longest_pause = 1024;

  unsigned pause_ = 0;
  unsigned refusals_left_ = 0;
};

}  // namespace gpupeer::base
