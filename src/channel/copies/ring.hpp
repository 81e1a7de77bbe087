// The rings through which messages travel in one direction when neither process can copy straight between the two
// buffers. The sender copies chunks into a ring, and the receiver copies them out. A position counts bytes from the
// first that was ever sent through that ring.
#pragma once

#include <functional>
#include <optional>

#include "channel/operation.hpp"
#include "transfer/engine.hpp"

namespace gpupeer::channel {

/// Gives the copy engine. It is called only once a GPU must copy, so a process with only host buffers never starts
/// CUDA.
using EngineSource = std::function<transfer::Engine&()>;

/// The sender's account of the room in a ring.
class RingSpace {
 public:
  /// The position at which the next `bytes` end, or nothing until the receiver has drained more.
  [[nodiscard]] std::optional<std::uint64_t> reserve(std::size_t bytes, std::uint64_t drained);

 private:
  std::uint64_t reserved_ = 0;
  std::uint64_t restarted_at_ = 0;  ///< Nothing before this position is in use.
};

/// Where the `bytes` that end at `position` begin, counted from the start of a ring.
[[nodiscard]] std::size_t offset_in_ring(std::uint64_t position, std::size_t bytes);

/// One process's view of the ring in shared host memory, which carries staged messages. The copy engine pins it, and
/// chooses the size of the chunks.
class Ring {
 public:
  /// From this size on, a copy engine moves each message faster than a kernel moves a batch of them.
  static constexpr std::size_t least_unbatched = 256 * base::kib;

  Ring(std::byte* data, EngineSource engine) : data_(data), engine_(std::move(engine)) {}

  /// For the sender: the size of a send's next chunk.
  [[nodiscard]] std::size_t next_chunk_size(const Operation& send, bool more_follow) const;

  /// The address of the `bytes` that end at `position`. The ring is pinned when a GPU first needs it.
  [[nodiscard]] CUdeviceptr locate(std::uint64_t position, std::size_t bytes, const Operation& operation);

  /// For the sender: zeroes the counts with which the `bytes` of a streamed message begin. Its data follows them.
  void zero_counts(std::uint64_t position, std::size_t bytes) const;

  /// Whether pinning was refused at the last try, as when the budget is used up. The driver's copies still reach the
  /// ring then, but no kernel does.
  [[nodiscard]] bool unpinnable() const { return unpinnable_; }

 private:
  std::byte* data_;
  EngineSource engine_;
  std::shared_ptr<transfer::PinnedBlock> pinned_;
  bool unpinnable_ = false;
};

/// The receiver's ring in its own GPU's memory. It lets data cross a proven link when neither buffer can be mapped.
class GpuRing {
 public:
  static constexpr std::size_t chunk_bytes = ring_bytes / 2;
  /// Below this size the ring in host memory is as fast.
  static constexpr std::size_t least_message = 256 * base::kib;

  explicit GpuRing(EngineSource engine) : engine_(std::move(engine)) {}

  /// The ring's memory, which is made in the context of the first receive that asks. Null if that fails, or if this
  /// receive has another context.
  [[nodiscard]] const Operation* memory_for(const Operation& receive);

  /// The address of the `bytes` that end at `position`.
  [[nodiscard]] CUdeviceptr locate(std::uint64_t position, std::size_t bytes, const Operation& receive) const;

  /// Keeps the memory from being used again, because a copy that hangs may still write it.
  void abandon();

 private:
  EngineSource engine_;
  OperationRef memory_;
};

}  // namespace gpupeer::channel
