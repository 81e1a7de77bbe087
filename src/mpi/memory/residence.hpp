// Tells whether an address is in host memory or on a GPU. Every MPI call asks this, so it is quick, and it never loads
// or starts CUDA.
#pragma once

#include <cstdint>

#include "transfer/region.hpp"

namespace gpupeer::mpi {

/// Whether anything has loaded the CUDA driver. Until then, no pointer is a GPU's.
[[nodiscard]] bool is_cuda_loaded() noexcept;

/// Call it only once CUDA is loaded. As a side effect it sets CU_POINTER_ATTRIBUTE_SYNC_MEMOPS on a GPU
/// allocation, so that `cudaMemcpy` and `cudaMemset` on it finish before they return.
[[nodiscard]] transfer::Region region_at(std::uintptr_t address);

/// Whether the host would fault on this address, because it is a GPU's and is not managed memory.
[[nodiscard]] bool is_gpu_only(std::uintptr_t address);

}  // namespace gpupeer::mpi
