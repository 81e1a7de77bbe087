// The CUDA driver calls that only tests and benchmarks make. Those of the product are in driver/cuda_calls.hpp.
#pragma once

#include "driver/cuda.hpp"
#include "driver/library.hpp"

#define GPUPEER_TEST_CUDA_CALLS(X)                                   \
  X(device_get_p2p_attribute, cuDeviceGetP2PAttribute, 8000, "")     \
  X(device_primary_ctx_reset, cuDevicePrimaryCtxReset, 11000, "_v2") \
  X(ctx_synchronize, cuCtxSynchronize, 2000, "")                     \
  X(mem_get_info, cuMemGetInfo, 3020, "_v2")                         \
  X(mem_alloc_managed, cuMemAllocManaged, 6000, "")                  \
  X(mem_alloc_async, cuMemAllocAsync, 11020, "")                     \
  X(module_get_global, cuModuleGetGlobal, 3020, "_v2")               \
  X(memcpy, cuMemcpy, 4000, "")                                      \
  X(stream_begin_capture, cuStreamBeginCapture, 10010, "_v2")        \
  X(stream_end_capture, cuStreamEndCapture, 10000, "")               \
  X(launch_host_func, cuLaunchHostFunc, 10000, "")

namespace gpupeer {

struct TestCuda {
  driver::Library library{"libcuda.so.1"};
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name being declared.
#define GPUPEER_DECLARE(member, function, version, suffix) \
  driver::CudaCall<PFN_##function##_v##version> member{#function, library.find({#function suffix})};
  // NOLINTEND(bugprone-macro-parentheses)
  GPUPEER_TEST_CUDA_CALLS(GPUPEER_DECLARE)
#undef GPUPEER_DECLARE
};

/// Starts the driver, as `driver::cuda()` does.
[[nodiscard]] inline const TestCuda& test_cuda() {
  static_cast<void>(driver::cuda());
  static const TestCuda calls;
  return calls;
}

}  // namespace gpupeer
