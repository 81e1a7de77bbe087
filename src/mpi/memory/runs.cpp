#include "mpi/memory/runs.hpp"

#include "mpi/memory/buffer_context.hpp"

namespace gpupeer::mpi {

OperationRef own_run_of(const Elements& elements, std::size_t bytes) {
  const auto address = elements.contiguous_address();
  return address ? channel::make_operation(*address, bytes, elements.gpu_region(), context_of(elements)) : nullptr;
}

OperationRef make_host_run(std::byte* memory, std::size_t bytes) {
  return channel::make_operation(driver::to_address(memory), bytes, {}, nullptr);
}

OperationRef make_host_run(HostMemory memory, std::size_t bytes) {
  OperationRef run = make_host_run(memory.get(), bytes);
  run->storage = std::move(memory);
  return run;
}

OperationRef part_of(const channel::Operation& run, std::size_t offset, std::size_t bytes) {
  return channel::make_operation(run.address + offset, bytes, run.region, run.context);
}

}  // namespace gpupeer::mpi
