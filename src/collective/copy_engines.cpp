#include "collective/copy_engines.hpp"

#include <algorithm>

namespace gpupeer::collective {
namespace {

/// A chunk is received this many rounds after it is sent, and reduced in the round after that.
constexpr std::size_t receive_lag = 2;
/// It takes as many rounds again until a barrier has told the sender that every peer has received the chunk.
constexpr std::size_t host_slots = 2 * receive_lag;
/// One chunk arrives while the one before it is reduced.
constexpr std::size_t arrival_slots = 2;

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
      slot_bytes_(tuning.lanes * tuning.slot_bytes * slot_count / host_slots),
      arrivals_(driver::allocate_device(arrival_slots * slot_bytes_)) {}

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
  // A host slot holds a chunk for each rank if they get different data, and an arrival slot holds one from each peer.
  const unsigned in_host_slot = ranges.part_bytes != 0 ? ranges.ranks : 1;
  const unsigned in_arrival_slot = ranges.reduces ? ranges.ranks - 1 : 0;
  const std::size_t room = slot_bytes_ / std::max(in_host_slot, in_arrival_slot);
  // Four chunks or more let the two directions overlap.
  const std::size_t chunk_bytes = std::min(room, std::max(longest / 4, room / 2)) / vector_bytes * vector_bytes;
  const Pass pass{ranges, chunk_bytes, ranges.part_bytes != 0 ? chunk_bytes : 0};
  const std::size_t chunks = base::divide_up(longest, chunk_bytes);
  const auto& cuda = driver::cuda();
  const auto wait_for_copies = [&] {
    for (const Copies* copies : {&sending_, &receiving_})
      cuda.stream_wait_event(stream, copies->round_finished.get(), 0);
  };
  for (std::size_t round = 0; round < chunks + receive_lag; ++round) {
    cuda.event_record(round_begun_.get(), stream);
    if (round > 0) wait_for_copies();
    for (const Copies* copies : {&sending_, &receiving_})
      cuda.stream_wait_event(copies->stream.get(), round_begun_.get(), 0);
    if (round < chunks) send(pass, round);
    if (round >= receive_lag) receive(pass, round - receive_lag);
    for (const Copies* copies : {&sending_, &receiving_})
      cuda.event_record(copies->round_finished.get(), copies->stream.get());
    if (round > 0 && round <= chunks) launcher_.launch(barrier, stream);
    if (ranges.reduces && round > receive_lag) reduce(pass, round - receive_lag - 1, stream);
  }
  wait_for_copies();
  if (ranges.reduces && chunks > 0) reduce(pass, chunks - 1, stream);
}

CUdeviceptr CopyEngines::slot_of(unsigned owner, std::size_t chunk) const {
  return mailboxes_.host_addresses()[owner] + mailboxes_.arguments().slots_offset + chunk % host_slots * slot_bytes_;
}

CUdeviceptr CopyEngines::arrival_from(unsigned peer, const Pass& pass, std::size_t chunk) const {
  const unsigned place = peer < pass.ranges.rank ? peer : peer - 1;
  return arrivals_.get() + chunk % arrival_slots * slot_bytes_ + place * pass.chunk_bytes;
}

void CopyEngines::send(const Pass& pass, std::size_t chunk) const {
  const unsigned me = pass.ranges.rank;
  for (unsigned peer = 0; peer < pass.ranges.ranks; ++peer) {
    const Range from = chunk_of(pass.ranges.peers[peer].send, chunk, pass.chunk_bytes);
    if (peer != me)
      copy_unless_empty(slot_of(me, chunk) + peer * pass.part_bytes, from.address, from.bytes, sending_.stream.get());
  }
}

void CopyEngines::receive(const Pass& pass, std::size_t chunk) const {
  const Arguments& ranges = pass.ranges;
  const unsigned me = ranges.rank;
  for (unsigned rank = 0; rank < ranges.ranks; ++rank) {
    if (ranges.reduces && rank == me) continue;
    Range to = chunk_of(ranges.peers[ranges.reduces ? me : rank].receive, chunk, pass.chunk_bytes);
    if (ranges.reduces) to.address = arrival_from(rank, pass, chunk);
    const CUdeviceptr from = rank == me ? chunk_of(ranges.peers[me].send, chunk, pass.chunk_bytes).address
                                        : slot_of(rank, chunk) + me * pass.part_bytes;
    copy_unless_empty(to.address, from, to.bytes, receiving_.stream.get());
  }
}

void CopyEngines::reduce(const Pass& pass, std::size_t chunk, CUstream stream) const {
  Arguments arguments = pass.ranges;
  for (unsigned rank = 0; rank < arguments.ranks; ++rank) {
    if (rank != arguments.rank) arguments.peers[rank].inbox = arrival_from(rank, pass, chunk);
  }
  Peer& own = arguments.peers[arguments.rank];
  own.send = chunk_of(own.send, chunk, pass.chunk_bytes);
  own.receive = chunk_of(own.receive, chunk, pass.chunk_bytes);
  launcher_.launch_local_reduction(arguments, tuning_.lanes, max_threads, stream);
}

}  // namespace gpupeer::collective
