// The host memory that the real MPI is given in place of a GPU buffer.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/units.hpp"

namespace gpupeer::mpi {

/// It goes back to its pool with its last owner. Its contents are undefined at first.
using HostMemory = std::shared_ptr<std::byte>;

/// Pinned memory near the GPU that holds `gpu_address`, or pageable memory if the budget for pinning is used up.
[[nodiscard]] HostMemory pinned_memory(std::size_t bytes, std::uintptr_t gpu_address);

/// Pageable memory, which takes real memory only where it is written.
[[nodiscard]] HostMemory pageable_memory(std::size_t bytes);

/// Pageable memory for GPU receives from this host, which the real MPI writes only if the data does not bypass it.
/// Short buffers are kept for the next receives, since getting one takes longer than posting a receive does. Not
/// thread-safe.
class FallbackBuffers {
 public:
  [[nodiscard]] HostMemory take(std::size_t bytes);
  /// `bytes` must be what `take` was given.
  void give_back(HostMemory memory, std::size_t bytes);

 private:
  static constexpr std::size_t longest_kept = 256 * base::kib;

  /// Each is a power of two long, and is filed under its exponent.
  std::array<std::vector<HostMemory>, std::bit_width(longest_kept)> kept_;
  std::size_t kept_bytes_ = 0;
};

}  // namespace gpupeer::mpi
