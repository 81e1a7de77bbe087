// A run is a contiguous range of bytes that a message or a collective moves. It is described by an Operation, and lies
// in the caller's buffer or in memory of the layer's own, which the Operation's `storage` then holds.
#pragma once

#include "channel/operation.hpp"
#include "mpi/datatypes/elements.hpp"
#include "mpi/memory/host_memory.hpp"

namespace gpupeer::mpi {

using channel::OperationRef;

/// The first `bytes` of the caller's own buffer, or null if the elements are not contiguous.
[[nodiscard]] OperationRef own_run_of(const Elements& elements, std::size_t bytes);

/// A run in host memory. The second owns that memory.
[[nodiscard]] OperationRef make_host_run(std::byte* memory, std::size_t bytes);
[[nodiscard]] OperationRef make_host_run(HostMemory memory, std::size_t bytes);

/// A part of a run, which must outlive it.
[[nodiscard]] OperationRef part_of(const channel::Operation& run, std::size_t offset, std::size_t bytes);

}  // namespace gpupeer::mpi
