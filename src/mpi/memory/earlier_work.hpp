// Orders an MPI call after the work that is already on the default stream of its buffer's GPU. Programs count on that,
// since a CUDA-aware Open MPI does it.
#pragma once

#include "mpi/memory/buffer_context.hpp"

namespace gpupeer::mpi {

/// Host memory has no such work, and neither has a null context.
[[nodiscard]] driver::StreamMark mark_earlier_work(const Elements& elements);
/// Asks the driver at once, which is quicker than a mark for a call that needs the answer now.
[[nodiscard]] bool has_earlier_work(CUcontext context);
void wait_for_earlier_work(CUcontext context);

}  // namespace gpupeer::mpi
