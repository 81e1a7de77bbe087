// Asks the driver what kind of memory an address is in, and how far that allocation extends.
#pragma once

#include <cstddef>
#include <cstdint>

#include "driver/cuda.hpp"

namespace gpupeer::transfer {

enum class MemoryKind { pageable, pinned, managed, device, pool, vmm };

/// The allocation that an address lies in. `vmm` is memory from cuMemCreate.
struct Region {
  MemoryKind kind = MemoryKind::pageable;
  CUcontext context = nullptr;  ///< Null for pageable, pool and VMM memory.
  CUdevice device = 0;
  CUmemoryPool pool = nullptr;
  CUdeviceptr begin = 0;  ///< Empty for pageable memory, whose extent nobody knows.
  CUdeviceptr end = 0;
  std::uint64_t allocation = 0;         ///< See `allocation_id`.
  bool addressable = false;             ///< Kernels of the current context reach it at this very address.
  bool has_synchronous_copies = false;  ///< CU_POINTER_ATTRIBUTE_SYNC_MEMOPS is set.

  [[nodiscard]] bool on_gpu() const { return kind != MemoryKind::pageable && kind != MemoryKind::pinned; }
  /// Unlike managed memory, it always stays on its GPU, and the host would fault on it.
  [[nodiscard]] bool only_on_gpu() const { return on_gpu() && kind != MemoryKind::managed; }
  [[nodiscard]] bool holds(CUdeviceptr address) const { return address - begin < end - begin; }
};

[[nodiscard]] Region find_region(CUdeviceptr address);
/// The same without starting CUDA. Before it has started, or if the driver fails, all memory counts as pageable.
[[nodiscard]] Region peek_at_region(CUdeviceptr address);

/// Throws a `bad_input` error, which calls the buffer `name`, if it is null or runs past the end of its region.
void check_end(const char* name, CUdeviceptr address, std::size_t bytes, const Region& region);

/// Narrows VMM memory from its whole reservation to the one mapping that holds `address`.
[[nodiscard]] Region narrow_to_mapping(Region region, CUdeviceptr address);

/// The driver's number for the allocation at `address`, which is never used again; 0 if nothing is allocated there.
[[nodiscard]] std::uint64_t allocation_id(CUdeviceptr address);

/// Whether that allocation is still at `address`. It is taken to be while the driver fails to say.
[[nodiscard]] bool still_allocated(CUdeviceptr address, std::uint64_t allocation) noexcept;
/// Whether memory from cuMemAlloc has been freed, or its context reset, since its region was found. False for other
/// kinds.
[[nodiscard]] inline bool was_freed(const Region& region) noexcept {
  return region.kind == MemoryKind::device && !still_allocated(region.begin, region.allocation);
}

}  // namespace gpupeer::transfer
