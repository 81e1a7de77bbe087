// Finds the CUDA context that serves a buffer on a GPU, and what a message must know about that context.
#pragma once

#include <cstdint>

#include "driver/default_stream.hpp"
#include "mpi/datatypes/elements.hpp"

namespace gpupeer::mpi {

/// The context whose default stream and copies serve an address on a GPU. Null for an address of 0.
[[nodiscard]] CUcontext context_at(std::uintptr_t gpu_address);
[[nodiscard]] CUcontext context_of(const Elements& elements);

/// The elements must be on a GPU, here and below.
[[nodiscard]] driver::DefaultStream& default_stream_of(const Elements& elements);

/// True if the buffer's context has been reset or has replaced a destroyed one, and possibly if any other has. The
/// ProcessGroup's streams and mappings for it may have gone then, so the buffer must not be given to the group.
[[nodiscard]] bool follows_a_reset(const Elements& elements);

}  // namespace gpupeer::mpi
