// A group of processes on one host that share memory and can move GPU buffers to each other. It knows nothing of MPI,
// whose layer is its user.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "channel/endpoint.hpp"
#include "group/schedule.hpp"

namespace gpupeer::group {

using channel::OperationRef;

/// Equal for processes that can form a group: they share a host, a user, and the namespaces that CUDA IPC depends on.
[[nodiscard]] std::uint64_t host_identity();

/// How the other members find the shared memory that member 0 has created.
struct Invitation {
  int descriptor = -1;
  std::uint64_t token = 0;  ///< A random number, which member 0 chooses.
};

/// What a process needs in order to join. Members are numbered by their place in `processes`.
struct Membership {
  std::vector<pid_t> processes;
  int me = 0;
  Invitation invitation;
  std::size_t user_bytes = 0;  ///< The size of `ProcessGroup::user_memory`, which must be the same for all.
  std::vector<int> ranks;      ///< For `join`: the rank by which an error names each member.
};

/// The sender of a message offers its data under an id, and tells the receiver that id by means of its own. The
/// receiver then claims the data. Messages are in no order among themselves. A send is done once its buffer has been
/// read, which may be before the receiver has the data.
///
/// Thread-safe. From the first message on, a background thread makes progress whenever no caller does. It is an
/// interface so that the MPI layer can use the one in libgpupeer.so.
class ProcessGroup {
 public:
  ProcessGroup() = default;
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  /// For member 0 to pass to the others.
  [[nodiscard]] virtual Invitation invitation() const = 0;
  /// Shared memory for the user's own protocol. It is zeroed at first, and aligned to a cache line.
  [[nodiscard]] virtual std::byte* user_memory() const = 0;

  /// Offers a send to a member, and sets its `offer_id`. Returns false if too many offers are open. If the messages
  /// with that member have failed, the send fails at once, and so does the receive that claims its id.
  [[nodiscard]] virtual bool offer(int peer, const OperationRef& send) = 0;
  /// An offer to another member is held until its `earlier_work` has finished. This releases those for which it has, as
  /// `progress` does, but starts no copy.
  virtual void release_held_offers(int peer) = 0;
  [[nodiscard]] virtual bool is_unclaimed(int peer, const channel::Operation& send) = 0;
  /// If the send is still unclaimed, finishes it and offers `copy`, its data in host memory, under the same id.
  virtual void replace(int peer, channel::Operation& send, const OperationRef& copy) = 0;

  /// Starts to receive another member's offer, which the next `progress` accepts. The receive must have room for the
  /// message.
  virtual void claim(int peer, std::uint32_t offer_id, const OperationRef& receive) = 0;
  /// Returns a send that this process has offered to itself. The caller copies its data and finishes it.
  [[nodiscard]] virtual OperationRef claim_own(std::uint32_t offer_id) = 0;

  /// Fails the messages with another member, now and later, at both ends.
  virtual void fail(int peer, const std::exception_ptr& error) = 0;

  /// Starts this member's part in a collective. It finishes without another call, once the others have started theirs.
  virtual void start(std::shared_ptr<Schedule> schedule) = 0;

  /// Whether any message is under way.
  [[nodiscard]] virtual bool busy() const = 0;
  /// Moves messages on without waiting. Returns whether anything happened.
  virtual bool progress() noexcept = 0;
  /// Does the set-up that the background thread has put off. Call it before a wait returns, since the program may then
  /// start work that a kernel's load must not wait for.
  virtual void catch_up() = 0;

  /// Tells the others which GPU this member uses: the one that holds `gpu_address`, or with 0 that of the current
  /// context, if there is one. Only the first call counts. Returns whether this was the first call.
  virtual bool publish_gpu(std::uintptr_t gpu_address) = 0;
  /// How many members are known to take turns on this member's GPU, itself included. Under MPS it is 1.
  [[nodiscard]] virtual int members_taking_turns() const = 0;
  /// Warns, once for the whole group, if members share a GPU while another GPU is certain to stay unused. That is a
  /// common mistake under MPI.
  virtual void warn_of_shared_gpus() = 0;

  /// Ends the background thread and unmaps the peers' memory. Nothing else of CUDA's is touched, because applications
  /// often reset their GPU before they end.
  virtual void stop() = 0;
};

/// Member 0 must have joined before any other does. `engine` and `options` are called only once a message needs them.
/// Throws a `system` error if the memory cannot be shared.
[[nodiscard]] std::unique_ptr<ProcessGroup> join(const Membership& membership, channel::EngineSource engine,
                                                 std::function<const channel::ChannelOptions&()> options);

}  // namespace gpupeer::group
