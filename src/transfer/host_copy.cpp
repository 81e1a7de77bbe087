#include "transfer/host_copy.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace gpupeer::transfer {

#ifdef __x86_64__

namespace {

constexpr std::size_t line = 64;
constexpr std::size_t lookahead = 2048;  // The hardware's own prefetch stops at each page.

/// Copies the bytes before the destination's first whole line, and returns how many they are.
std::size_t copy_head(std::byte* dst, const std::byte* src, std::size_t bytes) {
  const auto head = std::min<std::size_t>(bytes, -reinterpret_cast<std::uintptr_t>(dst) % line);
  std::memcpy(dst, src, head);
  return head;
}

}  // namespace

void copy_past_cache(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept {
  std::size_t done = copy_head(dst, src, bytes);
  for (; done + line <= bytes; done += line) {
    __builtin_prefetch(src + std::min(done + lookahead, bytes), 0, 2);
    const auto* const from = reinterpret_cast<const __m128i*>(src + done);
    auto* const to = reinterpret_cast<__m128i*>(dst + done);
    for (std::size_t i = 0; i < line / sizeof(__m128i); ++i) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
  }
  _mm_sfence();
  std::memcpy(dst + done, src + done, bytes - done);
}

bool can_copy_to_shared_cache() noexcept {
  static const bool can = [] {
    std::array<unsigned, 4> registers{};
    auto& [eax, ebx, ecx, edx] = registers;
    constexpr unsigned cldemote = 1U << 25;
    return __builtin_cpu_supports("avx512f") && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
           (ecx & cldemote) != 0;
  }();
  return can;
}

[[gnu::target("avx512f,cldemote")]] void copy_to_shared_cache(std::byte* dst, const std::byte* src,
                                                              std::size_t bytes) noexcept {
  constexpr std::size_t delay = 1024;  // A line is moved on only once its store has had time to finish.
  std::size_t done = copy_head(dst, src, bytes);
  std::size_t demoted = done;
  for (; done + line <= bytes; done += line) {
    __builtin_prefetch(src + std::min(done + lookahead, bytes), 0, 2);
    _mm512_store_si512(dst + done, _mm512_loadu_si512(src + done));
    if (done - demoted >= delay) _cldemote(dst + std::exchange(demoted, demoted + line));
  }
  std::memcpy(dst + done, src + done, bytes - done);
  for (; demoted < bytes; demoted += line) _cldemote(dst + demoted);
}

#else

void copy_past_cache(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept { std::memcpy(dst, src, bytes); }

bool can_copy_to_shared_cache() noexcept { return false; }

void copy_to_shared_cache(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept {
  std::memcpy(dst, src, bytes);
}

#endif

}  // namespace gpupeer::transfer
