#include <sys/mman.h>

#include <algorithm>

#include "conformance/rig/rig.hpp"
#include "driver/virtual_memory.hpp"
#include "support/buffer.hpp"

namespace gpupeer::test {
namespace {

struct Description {
  unsigned type = 0;
  CUcontext context = nullptr;
  bool managed = false;
  bool exportable = false;
};

void expect_memory(CUdeviceptr address, const Description& expected) {
  EXPECT_EQ(attribute<unsigned>(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE), expected.type);
  EXPECT_EQ(attribute<CUcontext>(address, CU_POINTER_ATTRIBUTE_CONTEXT), expected.context);
  EXPECT_EQ(attribute<unsigned>(address, CU_POINTER_ATTRIBUTE_IS_MANAGED) != 0, expected.managed);
  EXPECT_EQ(attribute<unsigned>(address, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) != 0, expected.exportable);
}

void expect_range(CUdeviceptr address, CUdeviceptr start, std::size_t size) {
  EXPECT_EQ(attribute<CUdeviceptr>(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), start);
  EXPECT_EQ(attribute<std::size_t>(address, CU_POINTER_ATTRIBUTE_RANGE_SIZE), size);
}

void expect_kernels_reach(const Site& site, CUdeviceptr address) {
  site.upload(site.buffer, counting_from(1));
  site.add(address, site.buffer, 2);
  site.add(site.buffer, address, 4);
  EXPECT_TRUE(site.holds(site.buffer, 7));
}

TEST(Memory, PageableHasNullAttributes) {
  const Site site;
  const Words words(16);
  expect_memory(driver::to_address(words.data()), {});
}

TEST(Memory, Device) {
  const Site site;
  const CUdeviceptr inside = site.buffer + 100;
  expect_memory(inside, {.type = CU_MEMORYTYPE_DEVICE, .context = site.context.get(), .exportable = true});
  expect_range(inside, site.buffer, buffer_bytes);
  EXPECT_EQ(attribute<CUdeviceptr>(inside, CU_POINTER_ATTRIBUTE_DEVICE_POINTER), inside);
  EXPECT_EQ(attribute<int>(inside, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL), site.device);
  EXPECT_EQ(attribute<CUmemoryPool>(inside, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE), nullptr);
  EXPECT_NE(attribute<unsigned>(inside, CU_POINTER_ATTRIBUTE_MAPPED), 0U);
}

TEST(Memory, AVariableOfAModuleLooksLikeDeviceMemoryButCannotBeExported) {
  const Site site;
  const support::Buffer array(site.context.get(), support::Kind::variable, buffer_bytes);
  expect_memory(array.at(100), {.type = CU_MEMORYTYPE_DEVICE, .context = site.context.get()});
  expect_range(array.at(100), array.at(), buffer_bytes);
  EXPECT_NE(attribute<unsigned long long>(array.at(), CU_POINTER_ATTRIBUTE_BUFFER_ID), 0U);
  CUipcMemHandle handle{};
  EXPECT_EQ(cuda().ipc_get_mem_handle.attempt(&handle, array.at()), CUDA_ERROR_INVALID_VALUE);
  expect_kernels_reach(site, array.at());
}

TEST(Memory, EachAllocationHasANewBufferId) {
  const Site site;
  const auto id_of_new_allocation = [] {
    return attribute<unsigned long long>(driver::allocate_device(buffer_bytes).get(), CU_POINTER_ATTRIBUTE_BUFFER_ID);
  };
  EXPECT_NE(id_of_new_allocation(), id_of_new_allocation());
}

TEST(Memory, MoreThanTheGpuHasIsRefusedWithoutHarm) {
  const Site site;
  std::size_t free = 0;
  std::size_t total = 0;
  CUdeviceptr address = 0;
  test_cuda().mem_get_info(&free, &total);
  EXPECT_LT(free, total);
  EXPECT_EQ(cuda().mem_alloc.attempt(&address, total + 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(test_cuda().ctx_synchronize.attempt(), CUDA_SUCCESS);
}

TEST(Memory, PinnedIsMappedInEveryContextAtItsHostAddress) {
  const Site owner;
  const auto pinned = driver::allocate_pinned(buffer_bytes);
  const CUdeviceptr address = driver::to_address(pinned.get());
  expect_memory(address, {.type = CU_MEMORYTYPE_HOST, .context = owner.context.get()});
  EXPECT_EQ(attribute<CUdeviceptr>(address, CU_POINTER_ATTRIBUTE_HOST_POINTER), address);
  expect_kernels_reach(Site(), address);
}

TEST(Memory, RegisteredOnceAndUnregisteredOnce) {
  const Site site;
  void* const pages = ::mmap(nullptr, buffer_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  constexpr unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  cuda().mem_host_register(pages, buffer_bytes, flags);
  EXPECT_EQ(cuda().mem_host_register.attempt(pages, buffer_bytes, flags), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  expect_memory(driver::to_address(pages), {.type = CU_MEMORYTYPE_HOST, .context = site.context.get()});
  CUdeviceptr mapped = 0;
  cuda().mem_host_get_device_pointer(&mapped, pages, 0);
  expect_kernels_reach(site, mapped);
  cuda().mem_host_unregister(pages);
  EXPECT_EQ(cuda().mem_host_unregister.attempt(pages), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  ::munmap(pages, buffer_bytes);
}

TEST(Memory, ManagedIsSharedWithTheHost) {
  const Site site;
  CUdeviceptr address = 0;
  test_cuda().mem_alloc_managed(&address, buffer_bytes, CU_MEM_ATTACH_GLOBAL);
  const driver::DeviceMemory owner(address);
  expect_memory(address, {.type = CU_MEMORYTYPE_DEVICE, .context = site.context.get(), .managed = true});
  expect_kernels_reach(site, address);
  EXPECT_EQ(reinterpret_cast<const unsigned*>(address)[5], 8U);
}

TEST(Memory, FromAPoolHasNoContextAndServesAny) {
  if (!has_pools()) GTEST_SKIP() << "no memory pools";
  const Site site;
  const auto memory = allocate_from_pool(site);
  expect_memory(memory.get(), {.type = CU_MEMORYTYPE_DEVICE});
  EXPECT_EQ(attribute<int>(memory.get(), CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL), site.device);

  CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  CUmemLocation location = driver::read_write_access(site.device).location;
  cuda().mem_pool_get_access(&access, attribute<CUmemoryPool>(memory.get(), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE),
                             &location);
  EXPECT_EQ(access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  expect_kernels_reach(Site(), memory.get());
}

TEST(Memory, VirtualHasNoContextAndServesAny) {
  if (!has_vmm()) GTEST_SKIP() << "no VMM";
  const Site site;
  const auto memory = driver::VirtualMemory::create(site.device, buffer_bytes);
  expect_memory(memory.get(), {.type = CU_MEMORYTYPE_DEVICE});
  unsigned long long access = 0;
  const CUmemLocation location = driver::read_write_access(site.device).location;
  cuda().mem_get_access(&access, &location, memory.get());
  EXPECT_EQ(access, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  expect_kernels_reach(Site(), memory.get());
}

TEST(Memory, AReservationIsOneRangeOfSeveralMappings) {
  if (!has_vmm()) GTEST_SKIP() << "no VMM";
  const Site site;
  const CUmemAccessDesc access = driver::read_write_access(site.device);
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = access.location};
  CUdeviceptr start = 0;
  cuda().mem_address_reserve(&start, 3 * buffer_bytes, 0, 0, 0);
  const CUdeviceptr second = start + buffer_bytes;
  for (const CUdeviceptr address : {start, second}) {
    CUmemGenericAllocationHandle handle = 0;
    cuda().mem_create(&handle, buffer_bytes, &properties, 0);
    cuda().mem_map(address, buffer_bytes, 0, handle, 0);
    cuda().mem_release(handle);
  }
  cuda().mem_set_access(start, 2 * buffer_bytes, &access, 1);

  expect_range(second + 8, start, 3 * buffer_bytes);
  CUdeviceptr mapping = 0;
  std::size_t size = 0;
  cuda().mem_get_address_range(&mapping, &size, second + 8);
  EXPECT_EQ(mapping, second);
  EXPECT_EQ(size, buffer_bytes);
  const CUdeviceptr astride = start + buffer_bytes / 2;
  expect_kernels_reach(site, astride);
  EXPECT_TRUE(site.holds(astride, 3));

  for (const CUdeviceptr address : {start, second}) cuda().mem_unmap(address, buffer_bytes);
  cuda().mem_address_free(start, 3 * buffer_bytes);
}

TEST(Copies, APageableSourceIsConsumedOnReturn) {
  const Site site;
  for (const std::size_t count : {std::size_t{4}, std::size_t{buffer_words}}) {
    Words words = counting_from(1, count);
    site.copy(site.buffer, driver::to_address(words.data()), count * sizeof(unsigned));
    std::fill(words.begin(), words.end(), 0);
    EXPECT_TRUE(site.download(site.buffer, count) == counting_from(1, count)) << count;
  }
}

TEST(Copies, APageableDestinationIsFilledOnReturn) {
  const Site site;
  Words words(buffer_words);
  cuda().memset_d8_async(site.buffer, 1, buffer_bytes, site.stream.get());
  site.copy(driver::to_address(words.data()), site.buffer);
  EXPECT_TRUE(words == Words(buffer_words, 0x01010101));
}

TEST(Copies, TakeAnyAlignmentAndNoBytes) {
  const Site site;
  site.upload(site.buffer, {0x44332211, 0x88776655, 0, 0});
  site.copy(site.buffer + 9, site.buffer + 2, 5);
  site.copy(site.buffer + 8, site.buffer, 0);
  EXPECT_EQ(site.download(site.buffer + 8, 2), (Words{0x55443300, 0x00007766}));
}

TEST(Copies, PastTheEndOfAnAllocationAreRefused) {
  const Site site;
  Words words(2);
  EXPECT_EQ(test_cuda().memcpy.attempt(driver::to_address(words.data()), site.buffer + buffer_bytes - 4, 8),
            CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace gpupeer::test
