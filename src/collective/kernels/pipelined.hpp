// The protocol for calls of any length. Data is written plainly, and a flag follows it behind a fence.
//
// Each warp of a block has one job, and waits only for what that job needs, so both directions of the link stay busy:
//
//   Warp       Waits until                                  Then
//   sending    this rank has read step n - most_lead        writes its share of step n
//   flagging   step n is written                            fences if needed, and flags that this rank has made step n
//   polling    the receiving warps will soon need more      reads a peer's flag, and passes its count on to them
//   receiving  every rank has made step n                   reads its share of step n
//
// Only the polling warp waits for other ranks. If it gives up, it fails the block, which ends the other warps' waits.
#pragma once

#include "collective/kernels/arithmetic.hpp"
#include "collective/kernels/division.hpp"
#include "collective/kernels/lane.hpp"

namespace gpupeer::collective {

/// Moves the data of a call's steps.
class PipelinedSteps {
 public:
  DEVICE PipelinedSteps(const Arguments& arguments, const Lane& lane)
      : arguments_(arguments), first_step_(lane.state().pipelined_steps) {}

  DEVICE void send(ThreadGroup group, unsigned step) const {
    const Word position = position_of(arguments_, step);
#pragma nounroll
    for (unsigned rank = 0; rank < arguments_.ranks; ++rank) {
      if (rank == arguments_.rank) continue;
      const Peer& peer = arguments_.peers[rank];
      const Word part = part_in(peer.outbox, step, rank);
      if (group.size == warp_threads) prefetch_chunk(group, peer.send, step + 1);
      group.for_each(bytes_in_chunk(arguments_, peer.send, position), vector_bytes, [&](unsigned offset) {
        store_volatile(part + offset, load_vector(peer.send, position + offset));
      });
    }
  }

  DEVICE void receive(ThreadGroup group, unsigned step) const {
    // A chunk may be too short for all warps, so they take turns, and several steps are read at once.
    const unsigned busy_warps = (arguments_.chunk_bytes / vector_bytes + warp_threads - 1) / warp_threads;
    group.index = (group.index + step % slot_count * busy_warps * warp_threads) % group.size;
    if (arguments_.reduces) reduce(group, step);
    const bool has_results = arguments_.gathers && step >= gather_lag;
    if (has_results || !arguments_.reduces) copy(group, step, has_results ? step - gather_lag : step);
  }

 private:
  /// A lone sending warp keeps its pace only if its source is in the GPU's cache.
  DEVICE void prefetch_chunk(ThreadGroup group, Range range, unsigned step) const {
    const Word position = position_of(arguments_, step);
    group.for_each(bytes_in_chunk(arguments_, range, position), prefetched_bytes,
                   [&](unsigned offset) { prefetch(range.address + position + offset); });
  }

  [[nodiscard]] DEVICE Word part_in(Word mailbox, unsigned step, unsigned part) const {
    const Word slot = block_index() * slot_count + (first_step_ + step) % slot_count;
    return mailbox + arguments_.slots_offset + slot * arguments_.slot_bytes + Word{part} * arguments_.part_bytes;
  }

  /// Reads what a rank has sent in a step. This rank's own data is still in the caller's buffer, at `position`.
  [[nodiscard]] DEVICE Vector load(unsigned rank, unsigned step, unsigned part, Word position, unsigned offset) const {
    const Peer& peer = arguments_.peers[rank];
    if (rank == arguments_.rank) return load_vector(peer.send, position + offset);
    return load_volatile(part_in(peer.inbox, step, part) + offset);
  }

  DEVICE void reduce(ThreadGroup group, unsigned step) const {
    const Word position = position_of(arguments_, step);
    const Range to = arguments_.peers[arguments_.rank].receive;
    group.for_each(bytes_in_chunk(arguments_, to, position), vector_bytes, [&](unsigned offset) {
      const Vector result = reduce_in_rank_order(
          arguments_, [&](unsigned rank) { return load(rank, step, arguments_.rank, position, offset); });
      if (to.address != 0) store_vector(to, position + offset, result);
      if (arguments_.gathers) pass_on(result, step + gather_lag, offset);
    });
  }

  /// A rank sends nothing to itself, so its own part of the slot is free to carry its result.
  DEVICE void pass_on(Vector result, unsigned step, unsigned offset) const {
#pragma nounroll
    for (unsigned rank = 0; rank < arguments_.ranks; ++rank) {
      const Peer& peer = arguments_.peers[rank];
      if (peer.gets_result) store_volatile(part_in(peer.outbox, step, arguments_.rank) + offset, result);
    }
  }

  /// Copies what arrived in `step` to the chunk of `chunk_step`.
  DEVICE void copy(ThreadGroup group, unsigned step, unsigned chunk_step) const {
    const Word position = position_of(arguments_, chunk_step);
    // The ranks' chunks are taken as one, so that short ones are all read at once.
    group.for_each(arguments_.ranks * arguments_.chunk_bytes, vector_bytes, [&](unsigned offset_in_all) {
      const unsigned rank = offset_in_all / arguments_.chunk_bytes;
      const unsigned offset = offset_in_all % arguments_.chunk_bytes;
      const Range to = arguments_.peers[rank].receive;
      const bool is_done = arguments_.gathers ? rank == arguments_.rank : stays_in_place(arguments_, rank);
      if (position + offset >= to.bytes || is_done) return;
      store_vector(to, position + offset,
                   load(rank, step, arguments_.gathers ? rank : arguments_.rank, position, offset));
    });
  }

  const Arguments& arguments_;
  unsigned first_step_;
};

/// How many steps of the call each party has finished. It lies in the block's shared memory, and starts as zeros.
struct Progress {
  volatile unsigned of_rank[max_ranks];                   // NOLINT(modernize-avoid-c-arrays)
  volatile unsigned of_warp[max_threads / warp_threads];  // NOLINT(modernize-avoid-c-arrays)
};

/// The part of one thread in a call.
class PipelinedCall {
 public:
  DEVICE PipelinedCall(const Arguments& arguments, const Lane& lane, Progress& progress)
      : arguments_(arguments), lane_(lane), progress_(progress), steps_(count_steps(arguments)) {}

  /// How far the lane moves on in its slots. After unequal parts all slots are free, so it need not move.
  [[nodiscard]] DEVICE unsigned common_steps() const { return arguments_.unequal ? 0 : steps_; }

  DEVICE void run() const {
    const unsigned warp = thread_index() / warp_threads;
    const unsigned rank = thread_index() % warp_threads;
    if (warp >= first_sending_warp) {
      move_data(warp);
    } else if (warp == flagging_warp && rank < arguments_.ranks) {
      raise_flags(rank);
    } else if (rank < arguments_.ranks && rank != arguments_.rank) {
      poll_flag(rank);
    }
  }

 private:
  static constexpr unsigned flagging_warp = 1;
  static constexpr unsigned first_sending_warp = 2;
  /// With unequal parts, a rank's flag counts this once the rank has written and read everything.
  static constexpr unsigned finished = 1U << 31;

  DEVICE static unsigned count_steps(const Arguments& arguments) {
    const auto lanes = static_cast<unsigned>(block_count());
    return (arguments.chunks + lanes - 1 - static_cast<unsigned>(block_index())) / lanes + arguments.extra_steps;
  }
  [[nodiscard]] DEVICE unsigned last_count() const { return arguments_.unequal ? finished : steps_; }
  DEVICE static unsigned warps() { return block_size() / warp_threads; }
  [[nodiscard]] DEVICE unsigned first_receiving_warp() const {
    return first_sending_warp + arguments_.senders / warp_threads;
  }

  DEVICE void poll_flag(unsigned peer) const {
    unsigned seen = 0;
    lane_.wait_until(peer, [&] {
      // A poll takes some of the link from the data, so there is none while enough steps are known to have arrived.
      const unsigned read = slowest_of(first_receiving_warp(), warps());
      if (read < steps_ && seen > read + 1) return Poll::advanced;
      const unsigned flag = lane_.read_flag(peer);
      const unsigned count = flag != 0 && arguments_.peers[peer].exchanges_no_data ? steps_ : flag;
      if (count == seen) return Poll::unchanged;
      fence_block();
      progress_.of_rank[peer] = seen = count;
      return count == last_count() ? Poll::done : Poll::advanced;
    });
  }

  /// This rank's own count is kept too, because in place a chunk must be sent before its result is stored.
  DEVICE void raise_flags(unsigned rank) const {
#pragma nounroll
    for (unsigned raised = 0; raised != last_count() && !lane_.has_failed();) {
      const unsigned written = slowest_of(first_sending_warp, first_receiving_warp());
      const bool has_finished =
          arguments_.unequal && written == steps_ && slowest_of(first_receiving_warp(), warps()) == steps_;
      const unsigned count = has_finished ? finished : written;
      if (count == raised) continue;
      raised = count;
      if (arguments_.only_reads) {
        if (rank == arguments_.rank) progress_.of_rank[rank] = count;
        if (rank != arguments_.rank) lane_.raise_flag(rank, count);
        continue;
      }
      fence_block();
      if (rank == arguments_.rank) progress_.of_rank[rank] = count;
      fence_system();
      if (rank != arguments_.rank) lane_.raise_flag(rank, count);
    }
  }

  [[nodiscard]] DEVICE unsigned slowest_of(unsigned first_warp, unsigned end) const {
    unsigned least = finished;
#pragma nounroll
    for (unsigned warp = first_warp; warp < end; ++warp) {
      const unsigned steps = progress_.of_warp[warp];
      if (steps < least) least = steps;
    }
    return least;
  }

  /// After a failure the steps are passed over rather than left, since all threads of a warp must reach its barriers.
  DEVICE void move_data(unsigned warp) const {
    const PipelinedSteps steps(arguments_, lane_);
    const bool sends = warp < first_receiving_warp();
    const unsigned first_thread = (sends ? first_sending_warp : first_receiving_warp()) * warp_threads;
    const ThreadGroup group{thread_index() - first_thread, sends ? arguments_.senders : block_size() - first_thread};
    // Each of the warp's first threads waits for one count.
    const unsigned index = thread_index() % warp_threads;
    const bool waits = index < (sends ? warps() - first_receiving_warp() : arguments_.ranks);
    const volatile unsigned* const counts = sends ? progress_.of_warp + first_receiving_warp() : progress_.of_rank;
    const unsigned lead = sends ? most_lead : 0;
#pragma nounroll
    for (unsigned step = 0; step < steps_; ++step) {
      while (waits && counts[index] + lead <= step && !lane_.has_failed()) {
      }
      sync_warp();
      if (!lane_.has_failed()) sends ? steps.send(group, step) : steps.receive(group, step);
      sync_warp();
      fence_block();
      if (index == 0 && !lane_.has_failed()) progress_.of_warp[warp] = step + 1;
    }
  }

  const Arguments& arguments_;
  const Lane& lane_;
  Progress& progress_;
  unsigned steps_;
};

}  // namespace gpupeer::collective
