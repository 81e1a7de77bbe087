// Runs collectives on test data, to check their results and to time them. Joining a group uses it, and so does whatever
// races the group against a rival.
#pragma once

#include <functional>
#include <vector>

#include "collective/communicator.hpp"

namespace gpupeer::collective {

/// All ranks of a group make one, with their contexts current, and call the same functions in the same order.
class Trial {
 public:
  /// Queues a call on a stream, by gpupeer or by a rival.
  using Run = std::function<void(const Call&, CUstream)>;

  /// Each of its two buffers has `most_bytes`.
  Trial(Communicator& communicator, std::size_t most_bytes);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  /// A call on the trial's buffers that sums floats, with rank 0 as its root. `bytes` is as in Call, and a multiple
  /// of 4.
  [[nodiscard]] Call make_call(Kind kind, std::size_t bytes) const;
  [[nodiscard]] Run run_by_gpupeer() const;

  /// Runs a call once on new data. Returns whether every rank got the right result.
  [[nodiscard]] bool gives_right_result(const Call& call, const Run& run);
  /// The same, but returns for each rank a bit for every part of its destination that was wrong.
  [[nodiscard]] std::vector<unsigned> wrong_parts_of(const Call& call, const Run& run);

  /// The seconds that a call takes when `repeats` follow each other, on the slowest rank. All ranks get the same
  /// figure.
  [[nodiscard]] double time(const Call& call, const Run& run, int repeats);

 private:
  void finish();

  Communicator& communicator_;
  driver::DeviceMemory src_;
  driver::DeviceMemory dst_;
  driver::Stream stream_;
  driver::Event start_;
  driver::Event stop_;
  unsigned runs_ = 0;
  bool hangs_ = false;
};

/// The longest that a trial's kernel waits for another rank. They all start together, so it need not be long.
inline constexpr std::chrono::seconds trial_timeout{30};

}  // namespace gpupeer::collective
