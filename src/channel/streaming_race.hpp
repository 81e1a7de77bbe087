// Decides whether a sender offers to stream a message. Kernels cross some hosts' links far more slowly than copy
// engines do, so the first messages of each size are timed both ways, and the later ones go the faster way.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/backoff.hpp"
#include "base/deadline.hpp"
#include "base/units.hpp"

namespace gpupeer::channel {

/// Not thread-safe.
class StreamingRace {
 public:
  /// Each way counts with the best of this many messages, since the first pays for setting up, and any may be held up.
  static constexpr unsigned tries = 3;
  /// A busy spell may have decided a race, so it is run again after this many sends.
  static constexpr unsigned sends_between_races = 500;

  enum class Outcome {
    not_offered,
    not_followed,  ///< It was offered, but the receiver refused, or a kernel was not there in time.
    streamed,
  };

  /// Call it once for each send that suits streaming.
  [[nodiscard]] bool should_offer(std::size_t bytes) {
    Race& race = races_[size_class(bytes)];
    if (++race.sends > sends_between_races) race = {};
    const bool may_be_faster = race.streamed.count < tries || race.streamed.best < race.chunked.best;
    return race.chunked.count >= tries && may_be_faster && backoff_.try_attempt();
  }

  /// `time` runs from when the sender could begin the download until the upload has ended. A message that was not
  /// offered counts only if its receiver could have streamed it, so that both ways are timed in like conditions.
  void note(std::size_t bytes, Outcome outcome, base::Clock::duration time) {
    Race& race = races_[size_class(bytes)];
    if (outcome == Outcome::not_followed) {
      backoff_.note_miss();
      return;
    }
    if (outcome == Outcome::streamed) backoff_.note_use();
    Times& times = outcome == Outcome::streamed ? race.streamed : race.chunked;
    times.best = std::min(times.best, static_cast<double>(time.count()) / static_cast<double>(bytes));
    times.count = std::min(times.count + 1, tries);
  }

 private:
  struct Times {
    unsigned count = 0;
    double best = std::numeric_limits<double>::infinity();  ///< For one byte.
  };
  struct Race {
    unsigned sends = 0;
    Times chunked;
    Times streamed;
  };

  /// Sizes within a quarter of a power of two are raced as one. Over a wider range, the time for a byte would depend
  /// more on the size than on the way.
  static std::size_t size_class(std::size_t bytes) { return base::round_up(bytes, std::bit_floor(bytes) / 4); }

  std::map<std::size_t, Race> races_;
  base::Backoff backoff_;
};

}  // namespace gpupeer::channel
