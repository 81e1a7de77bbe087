// Copies the runs of a scattered buffer, many at a time.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "mpi/loading/library.hpp"
#include "mpi/memory/residence.hpp"

namespace gpupeer::mpi {

class RunCopier {
 public:
  /// `gpu_address` is the buffer's, and `other_side` is any byte of the memory that it is copied to or from.
  RunCopier(std::uintptr_t gpu_address, std::uintptr_t other_side)
      : gpu_address_(gpu_address == 0 && is_gpu_only(other_side) ? other_side : gpu_address) {}

  void add(std::uintptr_t dst, std::uintptr_t src, std::size_t bytes) {
    constexpr std::size_t runs_in_a_batch = 32768;
    if (gpu_address_ == 0) {
      std::memcpy(driver::to_pointer(dst), driver::to_pointer(src), bytes);
      return;
    }
    copies_.push_back({dst, src, bytes});
    if (copies_.size() == runs_in_a_batch) finish();
  }

  /// Returns when all that was added has been copied.
  void finish() {
    if (!copies_.empty()) library().copy_and_wait(copies_, gpu_address_);
    copies_.clear();
  }

 private:
  std::uintptr_t gpu_address_;  ///< 0 if no GPU is involved.
  std::vector<transfer::Copy> copies_;
};

}  // namespace gpupeer::mpi
