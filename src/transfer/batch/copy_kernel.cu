// The engine's copy kernels: for a batch of small copies, a copy that reports its own end, a long copy within a GPU,
// and copies that the host orders after the launch.

#include "driver/kernel_basics.hpp"
#include "transfer/batch/standby_words.hpp"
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

/// Each thread copies one of `count` 16-byte vectors. For a long buffer within a GPU, this beats cuMemcpyAsync.
KERNEL gpupeer_copy_quads(Quad* dst, const Quad* src, Word count) {
  const Word index = block_index() * block_size() + thread_index();
  if (index < count) dst[index] = src[index];
}

/// Each block carries out its orders in turn. It ends when it is dismissed, or has looked for one `most_polls` times.
KERNEL gpupeer_copy_on_order(volatile StandbyWords* words, unsigned most_polls, unsigned writes_host) {
  SHARED Word order[StandbyWords::order_words];  // NOLINT(modernize-avoid-c-arrays)
  volatile unsigned& state = words->states[block_index()];
  // The last thread reports, so that the first ones can look for the next order meanwhile.
  const bool reports = thread_index() == block_size() - 1;
  if (reports) state = StandbyWords::running;
  unsigned done = 0;
#pragma nounroll
  while (done < StandbyWords::most_orders) {
    if (thread_index() < StandbyWords::order_words) {
      Word word = 0;
#pragma nounroll
      for (unsigned poll = 0; poll < most_polls && word == 0; ++poll)
        word = words->orders[block_index()][done].words[thread_index()];
      order[thread_index()] = word;
    }
    sync_block();
    if (order[0] <= StandbyWords::dismissal || order[1] == 0 || order[2] == 0) break;
    const auto bytes = static_cast<unsigned>(order[2] - order[1]);
    constexpr unsigned row = warp_size * sizeof(Quad);
    const unsigned all_rows = block_size() / warp_size * row;
    const unsigned piece = (bytes + all_rows - 1) / all_rows * row;
    if (const unsigned offset = thread_index() / warp_size * piece; offset < bytes) {
      warp_copy<Uncached>({order[0] + offset, order[1] + offset, bytes - offset < piece ? bytes - offset : piece},
                          thread_index() % warp_size);
    }
    sync_block();
    ++done;
    if (!reports) continue;
    writes_host != 0 ? fence_system() : fence_gpu();
    state = StandbyWords::running + done;
  }
  if (reports) state = done;
}

}  // namespace gpupeer::transfer
