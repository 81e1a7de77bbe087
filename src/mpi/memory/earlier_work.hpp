// Orders an MPI call after the work that is already on the default stream of its buffer's GPU. Programs count on that,
// since a CUDA-aware Open MPI does it.
#pragma once

#include <cstdint>

#include "driver/default_stream.hpp"
#include "mpi/datatypes/elements.hpp"

namespace gpupeer::mpi {

/// The context whose default stream and copies serve an address on a GPU. Null for an address of 0.
[[nodiscard]] CUcontext context_at(std::uintptr_t gpu_address);
[[nodiscard]] CUcontext context_of(const Elements& elements);

/// With a null context there is no such work.
[[nodiscard]] driver::StreamMark mark_earlier_work(CUcontext context);
void wait_for_earlier_work(CUcontext context);

}  // namespace gpupeer::mpi
