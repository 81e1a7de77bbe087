// The engine's copy kernels: for a batch of small copies, a copy that reports its own end, a long copy within a GPU,
// and copies that the host orders after the launch.

#include "driver/kernel_basics.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/standby/block.hpp"

namespace gpupeer::transfer {
namespace {

DEVICE void report_start(volatile unsigned* word, unsigned stamp) {
  if (block_index() == 0 && thread_index() == 0) *word = stamp;
}

}  // namespace

/// Carries out `count` copies, one per warp. The table may lie in mapped host memory.
KERNEL gpupeer_copy_table(const Copy* table, unsigned count) {
  const unsigned thread = block_index() * block_size() + thread_index();
  if (thread / warp_size >= count) return;
  const Copy copy = table[thread / warp_size];
  warp_copy(copy, thread % warp_size);
}

/// Each warp copies one piece. When a block has finished, it writes `stamp` to its own word of `reports`.
/// This kernel and the next write it to `started` as they begin.
KERNEL gpupeer_copy_and_report(Word dst, Word src, Word bytes, Word piece, volatile unsigned* reports,
                               volatile unsigned* started, unsigned stamp) {
  report_start(started, stamp);
  const Word offset = (block_index() * block_size() + thread_index()) / warp_size * piece;
  if (offset < bytes) warp_copy(Copy{dst, src, bytes}.part(offset, piece), thread_index() % warp_size);
  sync_block();
  if (thread_index() != 0) return;
  fence_gpu();
  reports[block_index()] = stamp;
}

/// Each thread copies one of `count` 16-byte vectors. For a long buffer within a GPU, this beats cuMemcpyAsync.
KERNEL gpupeer_copy_quads(Quad* dst, const Quad* src, Word count, volatile unsigned* started, unsigned stamp) {
  report_start(started, stamp);
  const Word index = block_index() * block_size() + thread_index();
  if (index < count) dst[index] = src[index];
}

/// The kernel of a StandbyKernel. A block needs at least three warps.
KERNEL gpupeer_copy_on_order(volatile StandbyWords* words) {
  SHARED StandbyShared shared;
  carry_out_orders(*words, shared);
}

}  // namespace gpupeer::transfer
