// Decides whether a sender offers to stream a message. Kernels cross some hosts' links far more slowly than copy
// engines do, so the first messages of each size are timed both ways, and the later ones go the faster way.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/backoff.hpp"
#include "base/deadline.hpp"

namespace gpupeer::channel {

class StreamingRace {
 public:
  /// Each way counts with the best of this many messages, since the first pays for setting up, and any may be held up.
  static constexpr unsigned tries = 3;

  enum class Outcome {
    not_offered,
    not_followed,  ///< It was offered, but the receiver refused, or a kernel was not there in time.
    streamed,
  };

  /// Call it once for each message that suits streaming.
  [[nodiscard]] bool should_offer(std::size_t bytes) {
    const auto& [chunked, streamed] = by_size_[size_class(bytes)];
    const bool may_be_faster = streamed.count < tries || streamed.best < chunked.best;
    return chunked.count >= tries && may_be_faster && backoff_.try_attempt();
  }

  /// `time` runs from the start of the message's download to the end of its upload.
  void note(std::size_t bytes, Outcome outcome, base::Clock::duration time) {
    auto& [chunked, streamed] = by_size_[size_class(bytes)];
    if (outcome == Outcome::not_followed) {
      backoff_.note_miss();
      return;
    }
    if (outcome == Outcome::streamed) backoff_.note_use();
    Times& times = outcome == Outcome::streamed ? streamed : chunked;
    times.best = std::min(times.best, static_cast<double>(time.count()) / static_cast<double>(bytes));
    times.count = std::min(times.count + 1, tries);
  }

 private:
  struct Times {
    unsigned count = 0;
    double best = std::numeric_limits<double>::infinity();  ///< For one byte.
  };
  struct BothWays {
    Times chunked;
    Times streamed;
  };

  /// Sizes that round up to the same power of two are raced as one.
  static std::size_t size_class(std::size_t bytes) { return std::bit_ceil(bytes); }

  std::map<std::size_t, BothWays> by_size_;
  base::Backoff backoff_;
};

}  // namespace gpupeer::channel
