// Identifies GPUs, and creates and switches CUDA contexts.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/owner.hpp"
#include "driver/cuda.hpp"

namespace gpupeer::driver {

/// Visible devices. A CUdevice is its ordinal.
[[nodiscard]] int device_count();

/// A GPU's UUID as 16 bytes, which are much quicker to copy and compare than its text. All zero stands for no GPU.
struct Uuid {
  std::array<std::uint64_t, 2> halves{};

  [[nodiscard]] static Uuid of(CUdevice device);
  /// Such as "GPU-5f0c1a2b-...", as nvidia-smi and NVML spell it.
  [[nodiscard]] std::string text() const;
  bool operator==(const Uuid&) const = default;
};

[[nodiscard]] inline std::string device_uuid(CUdevice device) { return Uuid::of(device).text(); }

/// Such as "0000:3b:00.0", as sysfs spells it.
[[nodiscard]] std::string device_bus_id(CUdevice device);

[[nodiscard]] int device_attribute(CUdevice device, CUdevice_attribute attribute);

/// Whether processes share the GPU through NVIDIA's Multi-Process Service. Otherwise they take turns on it, at about
/// 150 µs a turn. Drivers before R545 do not say, which gives false.
[[nodiscard]] bool is_under_mps(CUdevice device);

/// The visible device with that UUID.
[[nodiscard]] std::optional<CUdevice> find_device(const std::string& uuid);

struct ReleaseContext {
  std::optional<CUdevice> primary_of;
  void operator()(CUcontext context) const noexcept;
};
using Context = base::Owner<CUcontext, ReleaseContext>;

/// A reference to the context that the CUDA runtime uses. Neither function makes its result current.
[[nodiscard]] Context retain_primary_context(CUdevice device);
[[nodiscard]] Context create_context(CUdevice device);

[[nodiscard]] CUcontext current_context();
[[nodiscard]] CUdevice current_device();

/// Makes a context current on this thread for a scope, then restores the one before. It costs next to nothing if that
/// context is current already. Code within the scope must not replace the current context by other means.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : pushed_(context == nullptr || current_context() != context) {
    if (pushed_) cuda().ctx_push_current(context);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) cuda_in_use().ctx_pop_current.attempt(&popped);
  }

 private:
  bool pushed_;
};

/// Makes a driver call with `context` current, ignoring failure, as a destructor must.
template <class Call, class Handle>
void release_in(CUcontext context, const Call& call, Handle handle) noexcept {
  if (cuda_in_use().ctx_push_current.attempt(context) != CUDA_SUCCESS) return;
  call.attempt(handle);
  cuda_in_use().ctx_pop_current.attempt(&context);
}

}  // namespace gpupeer::driver
