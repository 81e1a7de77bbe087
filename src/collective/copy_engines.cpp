#include "collective/copy_engines.hpp"

#include <algorithm>

#include "driver/context.hpp"
#include "driver/streams.hpp"

namespace gpupeer::collective {
namespace {

Range chunk_of(Range whole, std::size_t index, std::size_t chunk_bytes) {
  const Word offset = std::min<Word>(index * chunk_bytes, whole.bytes);
  return {whole.address + offset, std::min<Word>(chunk_bytes, whole.bytes - offset)};
}

void copy_unless_empty(CUdeviceptr dst, CUdeviceptr src, std::size_t bytes, CUstream stream) {
  if (bytes != 0 && dst != src) driver::cuda().memcpy_async(dst, src, bytes, stream);
}

/// The second pass of a sharded reduction, in which every rank sends its result to all.
Arguments gathering_of(Arguments ranges) {
  const Range result = ranges.peers[ranges.rank].receive;
  for (unsigned rank = 0; rank < ranges.ranks; ++rank)
    ranges.peers[rank].send = rank == ranges.rank || is_first_at_outbox(ranges, rank) ? result : Range{};
  ranges.reduces = false;
  ranges.part_bytes = 0;
  return ranges;
}

}  // namespace

CopyEngines::CopyEngines(const Mailboxes& mailboxes, const Launcher& launcher, const Tuning& tuning)
    : mailboxes_(mailboxes),
      launcher_(launcher),
      tuning_(tuning),
      half_bytes_(tuning.lanes * tuning.slot_bytes * slot_count / 2),
      arrivals_(driver::allocate_device(half_bytes_)),
      sending_stream_(driver::make_stream()),
      ordering_event_(driver::make_event()) {}

// The first barrier makes sure that all have finished with the slots. It keeps every lane, so that no other kernel of
// this rank uses them. The last gives them back, and spoils the destination if any barrier has failed.
void CopyEngines::run(const Plan& plan, CUstream stream) const {
  Plan barrier{.arguments = plan.arguments, .lanes = tuning_.lanes};
  barrier.arguments.chunk_bytes = 0;
  barrier.arguments.keeps_lane = true;
  launcher_.launch(barrier, stream);
  barrier.arguments.has_lane = true;
  run_pass(plan.arguments, plan.part_bytes, barrier, stream);
  if (plan.arguments.gathers) {
    launcher_.launch(barrier, stream);
    run_pass(gathering_of(plan.arguments), plan.part_bytes, barrier, stream);
  }
  barrier.arguments.keeps_lane = false;
  launcher_.launch(barrier, stream);
}

void CopyEngines::run_pass(const Arguments& ranges, std::size_t longest, const Plan& barrier, CUstream stream) const {
  // A reduction needs room for each rank's chunk in `arrivals_`. Four rounds or more let the two directions overlap.
  const std::size_t room = half_bytes_ / (ranges.part_bytes != 0 || ranges.reduces ? ranges.ranks : 1);
  const std::size_t chunk = std::min(room, std::max(longest / 4, room / 4)) / vector_bytes * vector_bytes;
  const Pass pass{ranges, chunk, ranges.part_bytes != 0 ? chunk : 0};
  const driver::BoundStream receiving{driver::current_context(), stream};
  const driver::BoundStream sending{receiving.context, sending_stream_.get()};
  const std::size_t rounds = base::divide_up(longest, chunk);
  for (std::size_t round = 0; round < rounds; ++round) {
    sending.wait_for(receiving, ordering_event_.get());
    send(pass, round);
    if (round > 0) receive(pass, round - 1, stream);
    receiving.wait_for(sending, ordering_event_.get());
    launcher_.launch(barrier, stream);
  }
  if (rounds > 0) receive(pass, rounds - 1, stream);
}

CUdeviceptr CopyEngines::half_of(unsigned owner, std::size_t round) const {
  return mailboxes_.host_addresses()[owner] + mailboxes_.arguments().slots_offset + round % 2 * half_bytes_;
}

void CopyEngines::send(const Pass& pass, std::size_t round) const {
  const unsigned me = pass.ranges.rank;
  for (unsigned peer = 0; peer < pass.ranges.ranks; ++peer) {
    const Range from = chunk_of(pass.ranges.peers[peer].send, round, pass.chunk_bytes);
    if (peer != me)
      copy_unless_empty(half_of(me, round) + peer * pass.part_bytes, from.address, from.bytes, sending_stream_.get());
  }
}

void CopyEngines::receive(const Pass& pass, std::size_t round, CUstream stream) const {
  Arguments chunks = pass.ranges;
  const unsigned me = chunks.rank;
  for (Peer& peer : std::span(chunks.peers, chunks.ranks)) {
    peer.send = chunk_of(peer.send, round, pass.chunk_bytes);
    peer.receive = chunk_of(peer.receive, round, pass.chunk_bytes);
  }
  for (unsigned rank = 0; rank < chunks.ranks; ++rank) {
    Peer& peer = chunks.peers[rank];
    const CUdeviceptr from = rank == me ? peer.send.address : half_of(rank, round) + me * pass.part_bytes;
    if (!chunks.reduces) {
      copy_unless_empty(peer.receive.address, from, peer.receive.bytes, stream);
    } else if (rank != me) {
      peer.inbox = arrivals_.get() + rank * pass.chunk_bytes;
      copy_unless_empty(peer.inbox, from, chunks.peers[me].receive.bytes, stream);
    }
  }
  if (chunks.reduces) launcher_.launch_local_reduction(chunks, tuning_.lanes, max_threads, stream);
}

}  // namespace gpupeer::collective
