#include "channel/copies/mappings.hpp"

#include <algorithm>
#include <utility>

#include "driver/context.hpp"

namespace gpupeer::channel {

Uuid ExportCache::gpu_of(const transfer::Region& region) {
  if (!region.on_gpu()) return {};
  const auto known = uuids_.find(region.device);
  return (known != uuids_.end() ? known : uuids_.emplace(region.device, Uuid::of(region.device)).first)->second;
}

BufferHandle ExportCache::describe(const Operation& operation, CUipcMemHandle& ipc_handle) {
  const transfer::Region& region = operation.region;
  if (region.kind != transfer::MemoryKind::device) return {gpu_of(region)};
  auto entry = entries_.find(region.allocation);
  if (entry == entries_.end()) {
    const driver::ContextScope scope(operation.context);
    CUipcMemHandle handle{};
    if (driver::cuda().ipc_get_mem_handle.attempt(&handle, region.begin) != CUDA_SUCCESS) return {gpu_of(region)};
    entry = entries_.emplace(region.allocation, Entry{region.begin, gpu_of(region), handle}).first;
    new_bytes_ += region.end - region.begin;
  }
  ipc_handle = entry->second.handle;
  return {entry->second.gpu, region.allocation, operation.address - region.begin};
}

std::vector<std::uint64_t> ExportCache::take_freed(std::size_t most) {
  new_bytes_ = 0;
  std::vector<std::uint64_t> freed;
  for (const auto& [allocation, entry] : entries_) {
    if (freed.size() < most && !transfer::still_allocated(entry.base, allocation)) freed.push_back(allocation);
  }
  for (const std::uint64_t allocation : freed) entries_.erase(allocation);
  return freed;
}

MappingCache::Ref MappingCache::open(CUcontext context, const BufferHandle& memory, const CUipcMemHandle& ipc_handle,
                                     std::size_t bytes) {
  auto found = open_.find({memory.allocation, context});
  if (found == open_.end()) {
    if (open_.size() >= max_mappings) {
      open_.erase(std::ranges::min_element(open_, {}, [](const auto& entry) { return entry.second->last_use; }));
    }
    if (!unmapper_.make_way_for_mapping())
      base::fail(base::ErrorKind::driver, "work on the GPU is holding up an unmapping");
    const transfer::ContextStateRef state = engine_().state_of(context);
    const driver::ContextScope scope(context);
    CUdeviceptr base = 0;
    driver::cuda().ipc_open_mem_handle(&base, ipc_handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    CUdeviceptr begin = base;
    std::size_t size = 0;
    const CUresult result = driver::cuda().mem_get_address_range.attempt(&begin, &size, base);
    auto mapping = std::make_shared<Mapping>(
        Mapping{decltype(Mapping::base)(base, {&unmapper_, state, size}), memory.gpu, size - (base - begin)});
    if (result != CUDA_SUCCESS) driver::throw_cuda_error("cuMemGetAddressRange", result);
    found = open_.emplace(std::pair(memory.allocation, context), std::move(mapping)).first;
  }
  Mapping& mapping = *found->second;
  if (memory.offset > mapping.bytes || bytes > mapping.bytes - memory.offset)
    fail_protocol("a buffer outside its allocation");
  mapping.last_use = ++uses_;
  return found->second;
}

void MappingCache::forget(std::uint64_t allocation) {
  std::erase_if(open_, [=](const auto& entry) { return entry.first.first == allocation; });
}

}  // namespace gpupeer::channel
