// What one block of a StandbyKernel does on the GPU. Every wait for the host or for another GPU is bounded.
#pragma once

#include "driver/kernel_basics.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/standby/words.hpp"

namespace gpupeer::transfer {

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels are compiled without the standard library.
/// What the threads of a block share.
struct StandbyShared {
  Word order[StandbyWords::order_words];
  volatile unsigned written;  ///< How much of its piece a streamed download has written.
  unsigned arrived[2];        ///< The rounds of a streamed upload take turns with these counts.
};
// NOLINTEND(modernize-avoid-c-arrays)

/// Copies up to `most` bytes from `offset` on, with the calling warp.
DEVICE void copy_part(const Copy& copy, unsigned offset, unsigned most) {
  if (offset >= copy.bytes) return;
  warp_copy<Uncached>(copy.part(offset, most), thread_index() % warp_size);
}

/// Divides a copy among the warps from `first_warp` on.
DEVICE void copy_with_warps(const Copy& copy, unsigned first_warp) {
  constexpr unsigned row = warp_size * sizeof(Quad);
  const unsigned warp = thread_index() / warp_size;
  const unsigned all_rows = (block_size() / warp_size - first_warp) * row;
  const unsigned share = (static_cast<unsigned>(copy.bytes) + all_rows - 1) / all_rows * row;
  if (warp >= first_warp) copy_part(copy, (warp - first_warp) * share, share);
}

/// The second warp writes the data, and the first raises the count behind a fence. More writers would fill the link's
/// queues, in which the counts and the requests of uploads would then wait. The other warps bring the source into the
/// GPU's cache, so that the one writer is not held up by its loads.
DEVICE void download_streamed(const Copy& copy, volatile unsigned& count, StandbyShared& shared) {
  constexpr unsigned step = 4 * warp_size * sizeof(Quad);
  const auto bytes = static_cast<unsigned>(copy.bytes);
  const unsigned warp = thread_index() / warp_size;
  if (thread_index() == 0) {
#pragma nounroll
    for (unsigned raised = 0; raised < bytes;) {
      const unsigned written = shared.written;
      if (written == raised) continue;
      fence_system();
      count = written;
      raised = written;
    }
  } else if (warp == 1) {
#pragma nounroll
    for (unsigned start = 0; start < bytes; start += step) {
      copy_part(copy, start, step);
      fence_block();
      sync_warp();
      if (thread_index() == warp_size) shared.written = start + step < bytes ? start + step : bytes;
    }
  } else if (warp > 1) {
    // These are loads, because prefetch instructions were slower for a source that was not in the cache.
    const unsigned stride = (block_size() - 2 * warp_size) * prefetched_bytes;
#pragma nounroll
    for (unsigned offset = (thread_index() - 2 * warp_size) * prefetched_bytes; offset < bytes; offset += stride)
      static_cast<void>(+*reinterpret_cast<const volatile char*>(copy.src + offset));
  }
}

/// Returns a count that is above `seen`, or `seen` if none comes.
DEVICE unsigned await_more(const volatile unsigned& count, unsigned seen) {
#pragma nounroll
  for (unsigned poll = 0; poll < StandbyWords::most_polls; ++poll) {
    if (const unsigned now = count; now > seen) return now;
  }
  return seen;
}

/// In each round the first thread looks for more data, while the other warps copy what it found in the last. Returns
/// false if the data has stopped coming.
DEVICE bool upload_streamed(const Copy& copy, const volatile unsigned& count, StandbyShared& shared) {
  const auto bytes = static_cast<unsigned>(copy.bytes);
#pragma nounroll
  for (unsigned round = 0, begin = 0, end = 0;; ++round) {
    if (thread_index() == 0 && end < bytes) shared.arrived[round % 2] = await_more(count, end);
    copy_with_warps({copy.dst + begin, copy.src + begin, end - begin}, 1);
    if (end == bytes) return true;
    sync_block();
    const unsigned arrived = shared.arrived[round % 2];
    if (arrived == end) return false;
    begin = end;
    end = arrived < bytes ? arrived : bytes;
  }
}

/// Brings an order into `shared`, without its `given` bits. Returns false if it has not come, or not all of it.
DEVICE bool await_order(const volatile StandbyWords::Order& order, StandbyShared& shared) {
  if (thread_index() < StandbyWords::order_words) {
    Word word = 0;
    unsigned polls = 0;
#pragma nounroll
    do {
      word = order.words[thread_index()];
    } while (word < StandbyWords::given && ++polls < word);
    shared.order[thread_index()] = word ^ StandbyWords::given;
  }
  if (thread_index() == 0) shared.written = 0;
  sync_block();
  Word all = 0;
  for (const Word word : shared.order) all |= word;
  return all < StandbyWords::given;
}

/// Carries out the block's orders in turn, until one fails to come.
DEVICE void carry_out_orders(volatile StandbyWords& words, StandbyShared& shared) {
  volatile unsigned& state = words.states[block_index()];
  // The last thread reports, so that the first ones can look for the next order meanwhile.
  const bool reports = thread_index() == block_size() - 1;
  if (reports) state = StandbyWords::running;
  unsigned done = 0;
#pragma nounroll
  while (done < StandbyWords::most_orders && await_order(words.orders[done][block_index()], shared)) {
    const Word* const order = shared.order;
    const Copy copy{order[StandbyWords::dst], order[StandbyWords::src], order[StandbyWords::bytes]};
    auto* const count = reinterpret_cast<volatile unsigned*>(order[StandbyWords::count]);
    const bool is_download = order[StandbyWords::is_download] != 0;
    if (count == nullptr) {
      copy_with_warps(copy, 0);
    } else if (is_download) {
      download_streamed(copy, *count, shared);
    } else if (!upload_streamed(copy, *count, shared)) {
      break;
    }
    sync_block();
    ++done;
    if (!reports) continue;
    is_download ? fence_system() : fence_gpu();
    state = StandbyWords::running + done;
  }
  if (reports) state = done;
}

}  // namespace gpupeer::transfer
