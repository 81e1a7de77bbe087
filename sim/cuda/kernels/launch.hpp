// This file turns a kernel launch into work for a stream, using the host code that the build generated from the
// kernel's PTX.
#pragma once

#include <string>

#include "sim/cuda/driver.hpp"
#include "sim/cuda/kernels/grid.hpp"

namespace gpupeer::sim {

/// Returns null if the build translated no kernel of that name.
[[nodiscard]] const HostKernel* find_host_kernel(const std::string& name);

/// Checks the dimensions, copies the arguments, and returns work that runs the kernel on the copy.
[[nodiscard]] Work launch_work(Driver& driver, const Function& function, Dimensions blocks, Dimensions threads,
                               void* const* arguments);

}  // namespace gpupeer::sim
