// What libgpupeer.so does for the MPI layer, so that a process has one copy engine and one budget of pinned memory,
// whether it uses the layer, the library or both. This is not part of the public interface.
#pragma once

#include <memory>
#include <span>

#include "collective/local_work.hpp"
#include "driver/streams.hpp"
#include "group/process_group.hpp"
#include "transfer/copy.hpp"
#include "transfer/standby/round_trip.hpp"

namespace gpupeer::api {

/// The library exports only C functions, so it hands out its C++ ones through this interface. Errors are base::Error.
class LayerServices {
 public:
  /// These are the functions of the same names in transfer::Engine, channel, group and collective, on the process's
  /// engine.
  virtual void copy_and_wait(std::span<const transfer::Copy> copies, std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual transfer::RoundTrip start_round_trip(std::span<const transfer::Copy> downloads,
                                                             std::span<const transfer::Copy> uploads) const = 0;
  [[nodiscard]] virtual std::shared_ptr<std::byte> borrow_pinned(std::size_t bytes,
                                                                 std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual channel::OperationRef borrow_gpu_buffer(std::size_t bytes,
                                                                std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual driver::BoundStream bind_to_buffer(CUstream stream, std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual driver::DefaultStream& default_stream_of(CUcontext context) const = 0;
  [[nodiscard]] virtual bool preload(CUcontext context) const = 0;
  [[nodiscard]] virtual bool has_loaded_kernels(CUcontext context) const = 0;
  [[nodiscard]] virtual bool has_lost_a_context(CUcontext context) const = 0;
  [[nodiscard]] virtual group::LocalWork make_local_copy(const channel::Operation& to,
                                                         const channel::Operation& from) const = 0;
  [[nodiscard]] virtual bool can_reduce_on_gpu(std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual group::LocalWork make_local_reduction(collective::LocalReduction reduction,
                                                              std::uintptr_t gpu_address) const = 0;
  [[nodiscard]] virtual std::uint64_t host_identity() const = 0;
  [[nodiscard]] virtual std::unique_ptr<group::ProcessGroup> join(const group::Membership& membership) const = 0;

 protected:
  ~LayerServices() = default;
};

/// The library exports a function of this type under the name below. It returns its LayerServices, or null unless
/// `version` is its own release, since the C++ types above may differ between releases.
using GetLayerServices = const void*(const char* version);
inline constexpr const char* layer_services_symbol = "gpupeer_layer_services";

}  // namespace gpupeer::api
