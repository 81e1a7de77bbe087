#include "channel/copies/ring.hpp"

#include <algorithm>

#include "channel/copies/gpu_buffers.hpp"
#include "transfer/staging/calibration.hpp"

namespace gpupeer::channel {

std::size_t Ring::next_chunk_size(const Operation& send, bool more_follow) const {
  if (send.bytes == 0) return 0;
  // A message that follows keeps both sides busy just as a longer message would, which favours longer chunks.
  const std::size_t copy_bytes = more_follow ? 2 * send.bytes : send.bytes;
  const std::size_t best = send.context != nullptr
                               ? engine_().chunk_size(send.context, copy_bytes, ring_bytes)
                               : transfer::fit_slots(copy_bytes, transfer::default_slots, ring_bytes).size;
  // With others behind it, shorter chunks than this would only add pauses of the copy engine.
  const std::size_t least = more_follow ? base::mib : 0;
  // The two processes learn of each other's progress late, so the ring must hold several chunks.
  return std::min({std::max(best, least), ring_bytes / 4, send.bytes - send.moved});
}

std::optional<std::uint64_t> RingSpace::reserve(std::size_t bytes, std::uint64_t drained) {
  // An empty ring starts again from its beginning, which the caches and the GPU's address translation still hold.
  if (drained == reserved_) restarted_at_ = reserved_ = base::round_up(reserved_, ring_bytes);
  std::uint64_t begin = base::round_up(reserved_, 256);
  if (begin % ring_bytes + bytes > ring_bytes) begin = base::round_up(begin, ring_bytes);
  if (begin + bytes > std::max(drained, restarted_at_) + ring_bytes) return std::nullopt;
  return reserved_ = begin + bytes;
}

std::size_t offset_in_ring(std::uint64_t position, std::size_t bytes) {
  const std::size_t offset = (position - bytes) % ring_bytes;
  if (bytes > ring_bytes - offset) fail_protocol("a chunk outside the ring");
  return offset;
}

CUdeviceptr Ring::locate(std::uint64_t position, std::size_t bytes, const Operation& operation) {
  const std::size_t offset = offset_in_ring(position, bytes);
  // The ring is no longer pinned if the context that pinned it has been reset.
  if (operation.context != nullptr && pinned_ && !pinned_->is_usable()) pinned_.reset();
  if (operation.context != nullptr && !pinned_) {
    pinned_ = engine_().pin({data_, ring_bytes}, operation.context);
    unpinnable_ = !pinned_;
  }
  return (operation.context != nullptr && pinned_ ? pinned_->device_address() : driver::to_address(data_)) + offset;
}

void Ring::zero_counts(std::uint64_t position, std::size_t bytes) const {
  std::fill_n(data_ + offset_in_ring(position, bytes), transfer::StandbyKernel::counts_bytes, std::byte{0});
}

const Operation* GpuRing::memory_for(const Operation& receive) {
  if (!memory_) memory_ = borrow_gpu_buffer(engine_(), ring_bytes, receive.address);
  return memory_ && memory_->context == receive.context ? memory_.get() : nullptr;
}

CUdeviceptr GpuRing::locate(std::uint64_t position, std::size_t bytes, const Operation& receive) const {
  if (!memory_ || memory_->context != receive.context) fail_protocol("a chunk in a ring that it was not given");
  return memory_->address + offset_in_ring(position, bytes);
}

void GpuRing::abandon() {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the leak is the purpose.
  if (memory_) new OperationRef(memory_);
}

}  // namespace gpupeer::channel
