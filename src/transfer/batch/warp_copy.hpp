// What one thread of the copy kernel does. It is plain C++, so that tests can run it without a GPU.
#pragma once

#include "transfer/copy.hpp"

#ifdef __CUDA__
#define GPUPEER_DEVICE __attribute__((device, always_inline)) inline
#else
#define GPUPEER_DEVICE inline
#endif

namespace gpupeer::transfer {

inline constexpr unsigned warp_size = 32;

/// The widest vector that a thread can load, as CUDA's uint4.
using Quad = unsigned __attribute__((vector_size(16)));

/// How a kernel reads its source. One that the host has written since the launch must be read past the GPU's caches.
template <class Word>
using Cached = const Word;
template <class Word>
using Uncached = const volatile Word;

template <template <class> class Source, class Word>
GPUPEER_DEVICE void copy_words(const Copy& copy, unsigned lane) {
  auto* const dst = reinterpret_cast<Word*>(copy.dst);
  auto* const src = reinterpret_cast<Source<Word>*>(copy.src);
  const auto count = static_cast<unsigned>(copy.bytes / sizeof(Word));
  // Up to four loads come before the first store, to hide the latency of a link.
  for (unsigned first = lane; first < count; first += 4 * warp_size) {
    const auto has = [&](unsigned row) { return first + row * warp_size < count; };
    const Word a = src[first];
    const Word b = has(1) ? src[first + warp_size] : Word{};
    const Word c = has(2) ? src[first + 2 * warp_size] : Word{};
    const Word d = has(3) ? src[first + 3 * warp_size] : Word{};
    dst[first] = a;
    if (has(1)) dst[first + warp_size] = b;
    if (has(2)) dst[first + 2 * warp_size] = c;
    if (has(3)) dst[first + 3 * warp_size] = d;
  }
}

/// Bytes up to the first aligned word, then words, then the bytes left. Both ends must be equally misaligned.
template <template <class> class Source, class Word>
GPUPEER_DEVICE void copy_aligning(const Copy& copy, unsigned lane) {
  const auto to_boundary = (sizeof(Word) - copy.dst % sizeof(Word)) % sizeof(Word);
  const auto head = to_boundary < copy.bytes ? to_boundary : copy.bytes;
  const auto tail = head + (copy.bytes - head) / sizeof(Word) * sizeof(Word);
  auto* const dst = reinterpret_cast<char*>(copy.dst);
  auto* const src = reinterpret_cast<Source<char>*>(copy.src);
  copy_words<Source, Word>({copy.dst + head, copy.src + head, tail - head}, lane);
  if (lane < head) dst[lane] = src[lane];
  if (tail + lane < copy.bytes) dst[tail + lane] = src[tail + lane];
}

/// The share of `copy` that falls to thread `lane` of a warp.
template <template <class> class Source = Cached>
GPUPEER_DEVICE void warp_copy(const Copy& copy, unsigned lane) {
  const auto skew = copy.dst ^ copy.src;
  if (skew % sizeof(Quad) == 0) {
    copy_aligning<Source, Quad>(copy, lane);
  } else if (skew % sizeof(unsigned) == 0) {
    copy_aligning<Source, unsigned>(copy, lane);
  } else {
    copy_words<Source, char>(copy, lane);
  }
}

}  // namespace gpupeer::transfer
