#pragma once

#include <dlfcn.h>

#include "sim/control.h"

namespace gpupeer::support {

/// Null on real hardware.
inline const gpupeer_sim_control* simulator() {
  static const void* const control = ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), GPUPEER_SIM_CONTROL);
  return static_cast<const gpupeer_sim_control*>(control);
}

}  // namespace gpupeer::support
