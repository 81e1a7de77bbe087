// How a call's work is divided among the blocks of a kernel, and among the threads of a block.
#pragma once

#include "collective/kernels/memory.hpp"

namespace gpupeer::collective {

/// Some threads that share one piece of work.
struct ThreadGroup {
  unsigned index;  ///< This thread's place among them.
  unsigned size;

  /// Calls `visit(offset)` for this thread's share of the multiples of `unit` below `bytes`.
  template <class Visit>
  DEVICE void for_each(unsigned bytes, unsigned unit, Visit visit) const {
#pragma nounroll
    for (unsigned offset = index * unit; offset < bytes; offset += size * unit) visit(offset);
  }
};

/// Where the chunk that this block handles in one of its steps begins, in each of the caller's ranges.
DEVICE Word position_of(const Arguments& arguments, unsigned step) {
  return (step * block_count() + block_index()) * arguments.chunk_bytes;
}

/// How many bytes of a range lie in the chunk that begins at `position`.
DEVICE unsigned bytes_in_chunk(const Arguments& arguments, Range range, Word position) {
  const Word left = position < range.bytes ? range.bytes - position : 0;
  return left < arguments.chunk_bytes ? left : arguments.chunk_bytes;
}

/// Whether a rank's own range need not be copied, because the call works in place.
DEVICE bool stays_in_place(const Arguments& arguments, unsigned rank) {
  return rank == arguments.rank && arguments.peers[rank].send.address == arguments.peers[rank].receive.address;
}

}  // namespace gpupeer::collective
