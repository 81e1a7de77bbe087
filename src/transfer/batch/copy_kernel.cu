// The engine's kernels. One performs a batch of small copies in one launch, and one a single copy that it reports.

#include "driver/kernel_basics.hpp"
#include "transfer/batch/warp_copy.hpp"

namespace gpupeer::transfer {

/// Carries out `count` copies, one per warp. The table may lie in mapped host memory.
KERNEL gpupeer_copy_table(const Copy* table, unsigned count) {
  const unsigned thread = block_index() * block_size() + thread_index();
  if (thread / warp_size >= count) return;
  const Copy copy = table[thread / warp_size];
  warp_copy(copy, thread % warp_size);
}

/// Each warp copies one piece. When a block has finished, it writes `stamp` to its own word of `reports`.
KERNEL gpupeer_copy_and_report(Word dst, Word src, Word bytes, Word piece, volatile unsigned* reports, unsigned stamp) {
  const Word offset = (block_index() * block_size() + thread_index()) / warp_size * piece;
  if (offset < bytes)
    warp_copy({dst + offset, src + offset, bytes - offset < piece ? bytes - offset : piece},
              thread_index() % warp_size);
  sync_block();
  if (thread_index() != 0) return;
  fence_gpu();
  reports[block_index()] = stamp;
}

}  // namespace gpupeer::transfer
