// One member's part in a collective that the hosts drive: rounds of messages and of work on its own GPU. No kernel
// waits for another process, so a member may start its part at any time and do anything meanwhile.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "channel/operation.hpp"

namespace gpupeer::group {

class PeerState;

/// The first call starts the work, and each returns whether it has finished. It may be called on any thread.
using LocalWork = std::function<bool()>;

/// The parts of a round run at the same time, and the next round begins when all have finished.
struct Round {
  struct Message {
    int peer;
    channel::OperationRef operation;
  };

  std::vector<Message> sends;
  std::vector<Message> receives;
  LocalWork work;
};

/// The nth message that one member sends to another is the nth that the other receives from it under the same tag.
struct Schedule {
  std::uint64_t tag = 0;  ///< The same for all members, and for no other schedule. It is not 0.
  std::vector<Round> rounds;

  /// Once set, the members below are final. A round that fails is the last, and all messages with the peers of the
  /// later rounds then fail too.
  std::atomic<bool> done = false;
  std::exception_ptr error;
  bool truncated = false;  ///< A message was dropped because it was longer than its receive.
};

/// Takes a schedule through its rounds.
class ScheduleRunner {
 public:
  explicit ScheduleRunner(std::shared_ptr<Schedule> schedule) : schedule_(std::move(schedule)) {}

  /// Does what has become possible, and returns whether there was anything. `peers` must hold every peer that the
  /// schedule names, and the caller moves their messages on.
  bool progress(std::span<const std::unique_ptr<PeerState>> peers) noexcept;

  [[nodiscard]] bool done() const { return !schedule_; }
  /// Whether progress may become possible without a notification from a peer.
  [[nodiscard]] bool needs_polling() const { return schedule_ && work_is_running_; }

 private:
  bool post_messages(std::span<const std::unique_ptr<PeerState>> peers, const Round& round);
  void fail_peers_of_later_rounds(std::span<const std::unique_ptr<PeerState>> peers) const;
  void poll_work(const Round& round);
  void note_errors(const Round& round);

  std::shared_ptr<Schedule> schedule_;
  std::size_t round_ = 0;
  bool has_begun_ = false;
  std::size_t sends_posted_ = 0;
  bool work_is_running_ = false;
};

}  // namespace gpupeer::group
