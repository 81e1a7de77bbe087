// Kernels are compiled without CUDA's headers, so this file supplies the function attributes, indices, barriers and
// clock that they need.
#pragma once

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE inline __attribute__((device))
#define SHARED __attribute__((shared))

using Word = unsigned long long;

DEVICE unsigned thread_index() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE unsigned block_size() { return __nvvm_read_ptx_sreg_ntid_x(); }
DEVICE Word block_index() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE Word block_count() { return __nvvm_read_ptx_sreg_nctaid_x(); }

DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_warp() { __nvvm_bar_warp_sync(~0U); }
DEVICE void fence_block() { asm volatile("membar.cta;" ::: "memory"); }
DEVICE void fence_gpu() { asm volatile("membar.gl;" ::: "memory"); }
DEVICE void fence_system() { asm volatile("membar.sys;" ::: "memory"); }

/// Brings about `prefetched_bytes` of the GPU's memory into its L2 cache, without waiting for them.
DEVICE void prefetch(Word address) { asm volatile("prefetch.L2 [%0];" ::"l"(address)); }
inline constexpr unsigned prefetched_bytes = 64;

DEVICE void pause_for_cycles(unsigned cycles) {
  const auto now = [] { return static_cast<unsigned>(__nvvm_read_ptx_sreg_clock()); };
  for (const unsigned start = now(); now() - start < cycles;) {
  }
}

DEVICE Word nanoseconds() {
  Word now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
