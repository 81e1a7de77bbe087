// The host memory that the real MPI is given in place of a GPU buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gpupeer::mpi {

/// It goes back to its pool with its last owner. Its contents are undefined at first.
using HostMemory = std::shared_ptr<std::byte>;

/// Pinned memory near the GPU that holds `gpu_address`, or pageable memory if the budget for pinning is used up.
[[nodiscard]] HostMemory pinned_memory(std::size_t bytes, std::uintptr_t gpu_address);

/// Pageable memory, which takes real memory only where it is written.
[[nodiscard]] HostMemory pageable_memory(std::size_t bytes);

/// Pageable memory for a GPU receive from this host, which the real MPI writes only if the data does not bypass it. Up
/// to 4 KiB it is quicker to get than `pageable_memory`, but is aligned only as malloc's is.
[[nodiscard]] HostMemory fallback_receive_memory(std::size_t bytes);

}  // namespace gpupeer::mpi
