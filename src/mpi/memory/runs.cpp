#include "mpi/memory/runs.hpp"

#include "mpi/loading/library.hpp"

namespace gpupeer::mpi {

OperationRef make_host_run(HostMemory memory, std::size_t bytes) {
  OperationRef run = library().make_operation(driver::to_address(memory.get()), bytes, false);
  run->storage = std::move(memory);
  return run;
}

OperationRef part_of(const channel::Operation& run, std::size_t offset, std::size_t bytes) {
  auto part = std::make_shared<channel::Operation>();
  part->address = run.address + offset;
  part->capacity = bytes;
  part->region = run.region;
  part->context = run.context;
  return part;
}

}  // namespace gpupeer::mpi
