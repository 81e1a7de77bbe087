#include "transfer/region.hpp"

#include <array>

namespace gpupeer::transfer {
namespace {

CUresult ask_allocation(CUdeviceptr address, std::uint64_t& allocation) noexcept {
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  void* value = &allocation;
  return driver::cuda().pointer_get_attributes.attempt(1, &name, &value, address);
}

/// `ask` calls cuPointerGetAttributes with all but the address, and returns whether it succeeded.
template <class Ask>
Region ask_region(CUdeviceptr address, Ask ask) {
  Region region;
  unsigned type = 0;
  unsigned managed = 0;
  unsigned synchronous = 0;
  std::size_t bytes = 0;
  CUdeviceptr device_address = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_CONTEXT,        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                   CU_POINTER_ATTRIBUTE_BUFFER_ID,      CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
  std::array<void*, names.size()> values{&type,
                                         &managed,
                                         static_cast<void*>(&region.context),
                                         &region.device,
                                         static_cast<void*>(&region.pool),
                                         &region.begin,
                                         &bytes,
                                         &device_address,
                                         &region.allocation,
                                         &synchronous};
  if (!ask(names.size(), names.data(), values.data()) || type == 0) return {};

  region.end = region.begin + bytes;
  region.addressable = device_address == address;
  region.has_synchronous_copies = synchronous != 0;
  if (managed != 0) {
    region.kind = MemoryKind::managed;
  } else if (type == CU_MEMORYTYPE_HOST) {
    region.kind = MemoryKind::pinned;
  } else if (region.pool != nullptr) {
    region.kind = MemoryKind::pool;
  } else {
    region.kind = region.context != nullptr ? MemoryKind::device : MemoryKind::vmm;
  }
  return region;
}

}  // namespace

Region find_region(CUdeviceptr address) {
  return ask_region(address, [&](auto... arguments) {
    driver::cuda().pointer_get_attributes(arguments..., address);
    return true;
  });
}

Region peek_at_region(CUdeviceptr address) {
  return ask_region(address, [&](auto... arguments) {
    return driver::cuda_library().pointer_get_attributes.attempt(arguments..., address) == CUDA_SUCCESS;
  });
}

void check_end(const char* name, CUdeviceptr address, std::size_t bytes, const Region& region) {
  if (address == 0) base::fail(base::ErrorKind::bad_input, "the {} is a null pointer", name);
  const CUdeviceptr end = region.kind == MemoryKind::pageable ? ~CUdeviceptr{0} : region.end;
  if (bytes > end - address) {
    base::fail(base::ErrorKind::bad_input, "the {} at {:#x} has room for {} bytes, not {}", name, address,
               end - address, bytes);
  }
}

Region narrow_to_mapping(Region region, CUdeviceptr address) {
  if (region.kind != MemoryKind::vmm) return region;
  std::size_t bytes = 0;
  driver::cuda().mem_get_address_range(&region.begin, &bytes, address);
  region.end = region.begin + bytes;
  return region;
}

std::uint64_t allocation_id(CUdeviceptr address) {
  std::uint64_t allocation = 0;
  if (const CUresult result = ask_allocation(address, allocation); result != CUDA_SUCCESS)
    driver::throw_cuda_error("cuPointerGetAttributes", result);
  return allocation;
}

bool still_allocated(CUdeviceptr address, std::uint64_t allocation) noexcept {
  std::uint64_t found = 0;
  switch (ask_allocation(address, found)) {
    case CUDA_SUCCESS:
      return found == allocation;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_NOT_INITIALIZED:  // In a forked child.
      return false;
    default:
      return true;
  }
}

}  // namespace gpupeer::transfer
