// What a context keeps from one StandbyKernel to the next.
#pragma once

#include <array>
#include <mutex>

#include "base/backoff.hpp"
#include "driver/handles.hpp"

namespace gpupeer::transfer {

/// The place of one kernel on the GPU. While it is taken, its StandbyKernel owns the other members.
struct StandbySlot {
  bool is_taken = false;
  driver::Stream stream;
  unsigned blocks = 0;  ///< Those that have not been dismissed.
  unsigned orders = 0;  ///< How many each of them has been given.
  /// Not null if the kernel was left to linger. It is told whether the kernel was taken over and used.
  base::Backoff* lingering_backoff = nullptr;
};

/// A context has one StandbyKernel for each Direction at a time, in whichever slot is free.
struct StandbySlots {
  struct OfDirection {
    bool has_kernel = false;
    base::Backoff launching;
    base::Backoff lingering;  ///< For kernels whose last copy had this direction.
  };

  std::mutex mutex;
  std::array<StandbySlot, 2> slots;
  std::array<OfDirection, 2> directions;
};

}  // namespace gpupeer::transfer
