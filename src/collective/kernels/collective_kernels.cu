// The kernels that carry every collective. arguments.hpp describes the mailboxes through which they meet.
//
// A block depends only on the block of the same number in each other rank. It reads each chunk of the caller's source
// before it writes that chunk of the destination, which is what lets a call work in place.

#include "collective/kernels/low_latency.hpp"
#include "collective/kernels/pipelined.hpp"

#define MAX_THREADS __attribute__((launch_bounds(max_threads)))

namespace gpupeer::collective {

// Runs a short collective. With a chunk of 0 bytes it is a barrier. The first warp exchanges flags, which shows that
// all ranks have made the same call, and at least one more moves the data.
KERNEL MAX_THREADS gpupeer_collective_low_latency(const Arguments arguments) {
  SHARED BlockState block;
  SHARED Vector collected[low_latency_bytes / vector_bytes];  // NOLINT(modernize-avoid-c-arrays)
  const Lane lane(arguments, block);
  const LowLatencyCall call(arguments, lane, collected, {thread_index() - warp_threads, block_size() - warp_threads});
  const bool moves_data = thread_index() >= warp_threads;
  const unsigned peer = thread_index();
  const bool has_peer = peer < arguments.ranks && peer != arguments.rank;

  if (thread_index() == 0) lane.acquire();
  if (moves_data) call.load();
  sync_block();
  const bool has_failed = lane.has_failed();
  if (call.must_wipe()) {
    if (moves_data && !has_failed) call.wipe();
    sync_block();
  }
  if (has_peer && !has_failed) lane.raise_flag(peer, 1);
  if (moves_data && !has_failed) call.send();
  // A poll that comes before the peer's data costs a whole round trip of the link. Ranks that began together would take
  // turns at that in every call, so the first poll waits for about as long as their writes take to arrive.
  constexpr unsigned cycles_of_a_write = 750;
  if (thread_index() == 0) pause_for_cycles(cycles_of_a_write);
  sync_block();
  if (has_peer) lane.wait_until(peer, [&] { return lane.read_flag(peer) != 0 ? Poll::done : Poll::unchanged; });
  if (moves_data) call.receive();
  sync_block();
  if (moves_data && !lane.has_failed()) call.store();
  lane.release(1, 0);
}

// Runs a collective of any length. A block has at least four warps.
KERNEL MAX_THREADS gpupeer_collective_pipelined(const Arguments arguments) {
  SHARED BlockState block;
  SHARED Progress progress;
  const Lane lane(arguments, block);
  const PipelinedCall call(arguments, lane, progress);
  if (thread_index() < max_ranks) progress.of_rank[thread_index()] = 0;
  if (thread_index() % warp_threads == 0) progress.of_warp[thread_index() / warp_threads] = 0;
  if (thread_index() == 0) lane.acquire();
  sync_block();
  call.run();
  sync_block();
  lane.release(0, call.common_steps());
}

// Reduces data that copy engines have already brought to this GPU. Each rank's `inbox` is the address of its data.
KERNEL MAX_THREADS gpupeer_collective_reduce(const Arguments arguments) {
  const Peer& own = arguments.peers[arguments.rank];
  const ThreadGroup grid{static_cast<unsigned>(block_index() * block_size() + thread_index()),
                         static_cast<unsigned>(block_count() * block_size())};
  grid.for_each(own.receive.bytes, vector_bytes, [&](unsigned offset) {
    const auto load = [&](unsigned rank) {
      return rank == arguments.rank ? load_vector(own.send, offset)
                                    : load_volatile(arguments.peers[rank].inbox + offset);
    };
    store_vector(own.receive, offset, reduce_in_rank_order(arguments, load));
  });
}

}  // namespace gpupeer::collective
