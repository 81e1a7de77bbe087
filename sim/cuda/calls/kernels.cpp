// This file implements the CUDA calls that load modules and launch kernels.

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "sim/cuda/kernels/launch.hpp"

namespace gpupeer::sim {
namespace {

void load_ptx(Driver& driver, CUmodule* module, const void* image) {
  Context& context = Driver::current();
  require(module != nullptr && image != nullptr);
  const std::string ptx = static_cast<const char*>(image);
  require(base::contains(ptx, ".version"), CUDA_ERROR_INVALID_IMAGE);
  Module loaded{&context, read_ptx_signatures(ptx)};
  for (const auto& [name, size] : read_ptx_variables(ptx)) {
    loaded.variables[name] = driver.memory.add({.kind = Region::Kind::variable,
                                                .size = size,
                                                .storage = driver.allocate(context.gpu, size),
                                                .context = &context});
  }
  *module = driver.modules.add(std::move(loaded));
}

const HostKernel& host_kernel_of(const Module& module, const std::string& name) {
  const auto entry = std::ranges::find(module.kernels, name, &PtxKernel::name);
  require(entry != module.kernels.end(), CUDA_ERROR_NOT_FOUND);
  const HostKernel* const kernel = find_host_kernel(name);
  std::string problem;
  if (!kernel) {
    problem = "its source is not listed in sim/CMakeLists.txt";
  } else if (!std::ranges::equal(kernel->parameter_sizes, entry->parameters, {}, {}, &PtxParameter::size)) {
    problem = "the simulator was built with one that takes other parameters";
  } else if (!kernel->run) {
    problem = std::string("sim/translator does not know the instruction ") + kernel->unknown_instruction;
  } else {
    return *kernel;
  }
  std::fprintf(stderr, "gpupeer-sim: the kernel %s cannot run: %s\n", name.c_str(), problem.c_str());
  throw CudaError{CUDA_ERROR_NOT_SUPPORTED};
}

}  // namespace

SIM_EXPORT(CUresult, cuModuleLoadData, CUmodule* module, const void* image) {
  return run_call(__func__, [&](Driver& driver) { load_ptx(driver, module, image); });
}

SIM_EXPORT(CUresult, cuModuleLoadDataEx, CUmodule* module, const void* image, unsigned /*count*/,
           CUjit_option* /*options*/, void** /*values*/) {
  return run_call(__func__, [&](Driver& driver) { load_ptx(driver, module, image); });
}

SIM_EXPORT(CUresult, cuModuleUnload, CUmodule handle) {
  return run_call(__func__, [&](Driver& driver) {
    const auto module = driver.modules.at(handle);
    driver.functions.remove_if([&](const Function& function) { return function.module == module.get(); });
    driver.modules.remove(handle);
    for (const auto& [name, address] : module->variables) driver.free_after_use(driver.memory.find(address));
  });
}

SIM_EXPORT(CUresult, cuModuleGetGlobal_v2, CUdeviceptr* address, std::size_t* bytes, CUmodule handle,
           const char* name) {
  return run_call(__func__, [&](Driver& driver) {
    const auto module = driver.modules.at(handle);
    require(name != nullptr);
    const auto variable = module->variables.find(name);
    require(variable != module->variables.end(), CUDA_ERROR_NOT_FOUND);
    if (address) *address = variable->second;
    if (bytes) *bytes = driver.memory.find(variable->second)->size;
  });
}

SIM_EXPORT(CUresult, cuModuleGetFunction, CUfunction* function, CUmodule handle, const char* name) {
  return run_call(__func__, [&](Driver& driver) {
    const auto module = driver.modules.at(handle);
    require(function != nullptr && name != nullptr);
    CUfunction& known = module->functions[name];
    if (!known) known = driver.functions.add({module->context, module.get(), name, &host_kernel_of(*module, name)});
    *function = known;
  });
}

SIM_EXPORT(CUresult, cuLaunchKernel, CUfunction function_handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
           unsigned block_x, unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/, CUstream stream_handle,
           void** arguments, void** extra) {
  return run_call(__func__, [&](Driver& driver) {
    const Context& context = Driver::current();
    const auto function = driver.functions.at(function_handle);
    const auto stream = driver.stream_of(stream_handle);
    require(function->context == &context && stream->context == &context, CUDA_ERROR_INVALID_HANDLE);
    require(extra == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    driver.submit(stream,
                  launch_work(driver, *function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments));
    driver.scheduler.run_if_eager();
  });
}

}  // namespace gpupeer::sim
