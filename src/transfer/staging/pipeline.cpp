#include "transfer/staging/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "driver/context.hpp"
#include "transfer/trace.hpp"

namespace gpupeer::transfer {
namespace {

/// One chunk is being filled, one is being emptied, and a third hides the time that an event takes to be seen.
constexpr std::size_t chunks_in_flight = 3;

/// About what a PCIe 4 or 5 link would carry during the pause that a DMA engine makes between two copies.
constexpr std::size_t pause_bytes = 128 * base::kib;

/// More slots than this gain too little to take a larger buffer for them.
constexpr std::size_t enough_slots = 4;

void run_stage(const EngineStream& stream, CUevent after, const Pipeline::Stage& stage, CUdeviceptr slot,
               CUevent then) {
  const driver::ContextScope scope(stream.context);
  if (after != nullptr) stream.wait_for(after);
  stage(stream, slot);
  if (then != nullptr) stream.record(then);
}

void copy_through_pageable_memory(const Copy& copy, const ContextPair& contexts, const EngineStream& caller) {
  const auto copy_and_wait = [](const ContextState& state, const Copy& part) {
    const driver::ContextScope scope(state.context());
    driver::cuda().memcpy_async(part.dst, part.src, part.bytes, state.own_stream());
    driver::cuda().stream_synchronize(state.own_stream());
  };
  thread_local std::vector<std::byte> buffer(base::mib);
  const CUdeviceptr middle = driver::to_address(buffer.data());
  caller.synchronize();
  for_each_part(copy, buffer.size(), [&](const Copy& part) {
    copy_and_wait(*contexts.src, {middle, part.src, part.bytes});
    copy_and_wait(*contexts.dst, {part.dst, middle, part.bytes});
  });
}

}  // namespace

SlotLayout fit_slots(std::size_t bytes, SlotLayout most, std::size_t room) {
  constexpr std::size_t page = 4 * base::kib;
  room = std::min(room, most.bytes());
  const std::size_t largest = bytes <= room ? most.size : std::min(most.size, room / 2);
  // Each chunk costs a pause, which favours few chunks. The first chunk is filled while nothing is emptied, which
  // favours short ones. The sum of the two losses is least at the square root.
  const std::size_t pauses = bytes / pause_bytes;
  const auto balanced = static_cast<std::size_t>(std::sqrt(pauses));
  const std::size_t chunks = std::max(balanced, base::divide_up(bytes, largest));
  const std::size_t size = base::round_up(base::divide_up(bytes, chunks), page);
  return {std::min({chunks, room / size, max_slots}), size, most.burst};
}

Pipeline::Pipeline(const ContextPair& contexts, BufferLease& lease, SlotLayout slots, std::size_t chunks)
    : lease_(lease),
      slots_(slots),
      chunks_(chunks),
      lead_(std::min(slots.count, chunks_in_flight)),
      draining_(lease.stream_in(contexts.dst)),
      // The two stages need different streams to overlap, even within one context.
      filling_(contexts.src == contexts.dst ? lease.fork(contexts.src) : lease.stream_in(contexts.src)),
      filled_(lease.events_in(*contexts.src).ordering_event.get()),
      drain_events_(lease.events_in(*contexts.dst)) {}

// Waiting for an event idles the DMA engine even if the event has happened. So only every
// (count - lead + 1)th chunk records one. Filling chunk n waits for chunk n - lead if that one did, and that single
// wait covers all the slots that are not in flight.
CUevent Pipeline::drained_event(std::size_t chunk) const {
  const bool is_awaited = (chunk + 1) % (slots_.count - lead_ + 1) == 0 && chunk + lead_ < chunks_;
  return is_awaited ? drain_events_.slot_drained.at(chunk % slots_.count).get() : nullptr;
}

void Pipeline::pass(const Stage& fill, const Stage& drain) {
  const CUdeviceptr slot = lease_.address() + passed_ % slots_.count * slots_.size;
  run_stage(filling_, passed_ >= lead_ ? drained_event(passed_ - lead_) : nullptr, fill, slot, filled_);
  run_stage(draining_, filled_, drain, slot, drained_event(passed_));
  if (++passed_ == chunks_) lease_.join(draining_);
}

void Pipeline::pass(const Copy& chunk) {
  pass(
      [&](const EngineStream& on, CUdeviceptr slot) {
        for_each_part({slot, chunk.src, chunk.bytes}, slots_.burst, [&](const Copy& part) {
          driver::cuda().memcpy_async(part.dst, part.src, part.bytes, on.stream);
        });
      },
      [&](const EngineStream& on, CUdeviceptr slot) {
        driver::cuda().memcpy_async(chunk.dst, slot, chunk.bytes, on.stream);
      });
}

void copy_staged(const Copy& copy, const ContextPair& contexts, const EngineStream& caller, StagingBufferPool& pool,
                 SlotLayout most) {
  const TraceRange range("gpupeer: staged copy");
  const SlotLayout wanted = fit_slots(copy.bytes, most, largest_buffer);
  BufferLease lease({pool, contexts.src}, caller,
                    std::min<std::size_t>({copy.bytes, wanted.bytes(), enough_slots * wanted.size}), FirstUse::stream);
  if (!lease) {
    copy_through_pageable_memory(copy, contexts, caller);
    return;
  }
  const SlotLayout slots = fit_slots(copy.bytes, most, lease.bytes());
  Pipeline pipeline(contexts, lease, slots, base::divide_up(copy.bytes, slots.size));
  for_each_part(copy, slots.size, [&](const Copy& chunk) { pipeline.pass(chunk); });
  lease.finish();
}

}  // namespace gpupeer::transfer
