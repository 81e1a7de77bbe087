// The layout of the memory that the two processes of a channel share, and the control messages that they exchange
// through it. endpoint.hpp gives the order of those messages.
//
// Any change to the layout needs a new version in `greeting`. Whatever is read from this memory may have been written
// by the other process, and is checked before use.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/deadline.hpp"
#include "base/units.hpp"
#include "driver/context.hpp"

namespace gpupeer::channel {

using base::Clock;
using driver::Uuid;

/// The first bytes that each side sends on the socket.
inline constexpr std::string_view greeting = "gpupeer channel, version 8";

/// The most offers without a tag that one side has open at once.
inline constexpr std::size_t max_offers = 1024;
/// The rest of the ids are kept for offers with a tag, so that messages which nobody receives cannot hold those up.
inline constexpr std::size_t offer_ids = max_offers + 128;
inline constexpr std::size_t max_routes = 64;
inline constexpr std::size_t ring_bytes = 16 * base::mib;

/// Where a buffer is. The IPC handle of its allocation is kept in the SharedState, since it is seldom read.
struct BufferHandle {
  Uuid gpu{};                    ///< All zero for host memory.
  std::uint64_t allocation = 0;  ///< Zero if it cannot be mapped.
  std::uint64_t offset = 0;
};

enum class ControlType : std::uint8_t {
  offer,     ///< From the sender: it has `bytes` in `memory`. `position` holds the offer's tag.
  accept,    ///< From the receiver: write `bytes` to `memory`, or to the ring if that names only a GPU or cannot be
             ///< mapped.
  decline,   ///< From the receiver: the offer was withdrawn, or its buffer has room for only `bytes`.
  no_route,  ///< From the receiver: the message has failed, as no route is sound. The reason of `route` says why.
  chunk,     ///< From the sender: the next `bytes` lie in the ring, ending at `position`.
  pushed,    ///< From the sender: for each bit n of `position`, offer `offer_id + n` is in the receiver's buffer.
  received,  ///< From the receiver: it has all of it. If it suits streaming, `position` holds a `timestamp`.
  accept_into_gpu_ring,  ///< From the receiver: like `accept`, but `memory` is a ring on its GPU.
  chunk_in_gpu_ring,     ///< From the sender: like `chunk`, for that ring.
  streaming,             ///< From the sender: it has begun to write all its `bytes` to the ring, to end at `position`.
  streamed,              ///< From the sender: it has finished that.
  forget,                ///< From either: unmap `memory`.
};

struct ControlMessage {
  ControlType type = ControlType::offer;
  /// 1 or 0. An `offer` says whether the sender offers to stream the message, an `accept` whether the receiver could,
  /// and a `received` whether the upload did follow the download.
  std::uint8_t with_streaming = 0;
  std::uint16_t route = 0;     ///< An index into the writer's `routes`; 0 for none.
  std::uint32_t offer_id = 0;  ///< Names one of the sender's open offers, below `offer_ids`.
  std::uint64_t bytes = 0;
  std::uint64_t position = 0;
  BufferHandle memory;
};

/// The time now, in a form that the peer can compare with its own: all processes of a host share the steady clock.
[[nodiscard]] inline std::uint64_t timestamp() { return Clock::now().time_since_epoch().count(); }

/// Control messages from one process to the other, in order. Each cache line that changes cores adds to a message's
/// latency, so the reader watches the next slot itself, and each side keeps its count to itself until room runs short.
class ControlQueue {
 public:
  /// Throws if it is full, which the limit on offers rules out between well-behaved processes.
  void put(const ControlMessage& message);
  [[nodiscard]] std::optional<ControlMessage> take();

  /// How many messages that are not urgent may be put now. The rest of the room is kept for the open offers.
  [[nodiscard]] std::size_t spare_room() const;

 private:
  struct alignas(64) Slot {
    std::atomic<std::uint64_t> number;  ///< Counts the messages from 1. It is written last.
    ControlMessage message;
  };
  static_assert(sizeof(Slot) == 64);

  alignas(64) std::atomic<std::uint64_t> written_;
  std::atomic<std::uint64_t> known_read_;  ///< What the writer last saw in `read_`.
  alignas(64) std::atomic<std::uint64_t> read_;
  std::array<Slot, 8 * max_offers> slots_;
};

/// Lets either process wake the threads of one of them. It makes no system call while none of them sleeps.
class Notifier {
 public:
  void notify() noexcept;
  [[nodiscard]] std::uint32_t count() const noexcept { return count_.load(); }
  /// Sleeps until the next `notify`. Returns at once if there has been one since `count()` gave `seen`.
  void wait(std::uint32_t seen, Clock::duration at_most) noexcept;

 private:
  alignas(64) std::atomic<std::uint32_t> count_;
  std::atomic<std::uint32_t> sleepers_;
};

/// Decides the race between a receiver that accepts an offer and a sender that takes it back, or moves its data to host
/// memory. An offer is `held` while the GPU may still be writing its buffer. It then becomes `open`, unless the
/// receiver has accepted it by a method in which the sender makes the copy.
enum class OfferState : std::uint32_t { withdrawn, open, accepted, replaced, held };

struct RouteText {
  std::uint32_t kind;
  std::array<char, 252> reason;
};

/// The last value of `SharedState::ipc_copies` in a process that has given up waiting for a copy from or to the other's
/// memory.
inline constexpr std::uint32_t ipc_copy_hung = UINT32_MAX;

/// The state that one process publishes. Zeroed memory is its initial value.
struct SharedState {
  /// A process touches the other's memory only after it has raised `ipc_copies` and then seen no `closed`. So one that
  /// sets `closed` and then sees no `ipc_copies` has its buffers to itself.
  alignas(64) std::atomic<std::uint32_t> closed;
  std::atomic<std::uint32_t> hung;                    ///< Set after `closed` if one of its copies hangs.
  alignas(64) std::atomic<std::uint32_t> ipc_copies;  ///< Counts its IPC copies. It has a cache line to itself.
  alignas(64) std::atomic<std::uint64_t> drained;     ///< How far it has emptied the other side's ring.
  std::atomic<std::uint64_t> drained_on_gpu;          ///< The same for the ring on its own GPU.
  Notifier notifier;
  std::array<std::atomic<OfferState>, offer_ids> offers;
  /// By offer id, the IPC handles of the buffers that its `offer` messages name, and of those that its answers name.
  std::array<CUipcMemHandle, offer_ids> offered_handles;
  std::array<CUipcMemHandle, offer_ids> accepting_handles;
  std::array<RouteText, max_routes> routes;
  std::array<char, 256> failure;  ///< In a process group, the error that has made it close. Written before `closed`.
  ControlQueue control;
};

struct SharedMemory {
  /// There is one ring for each sender. They come first so that they start on a page boundary. A page takes memory only
  /// once it is used.
  std::array<std::array<std::byte, ring_bytes>, 2> rings;
  std::array<SharedState, 2> sides;
};

/// Throws the `closed` error for a control message that a well-behaved peer never sends.
[[noreturn]] void fail_protocol(const char* what);

}  // namespace gpupeer::channel
