// The entries of gpupeer/internal.h, which are not part of the public interface. One hands the MPI layer its services.
// By the others the guard hands over an unchanged program's copies and its calls to NCCL.
#include <exception>
#include <string_view>
#include <type_traits>

#include "api/layer_services.hpp"
#include "api/process_engine.hpp"
#include "channel/copies/gpu_buffers.hpp"
#include "gpupeer/internal.h"
#include "guard/contract.hpp"
#include "nccl/overlay.hpp"

namespace gpupeer::api {
namespace {

class ProcessServices final : public LayerServices {
 public:
  void copy_and_wait(std::span<const transfer::Copy> copies, std::uintptr_t gpu_address) const override {
    process_engine().copy_and_wait(copies, gpu_address);
  }
  [[nodiscard]] transfer::RoundTrip start_round_trip(std::span<const transfer::Copy> downloads,
                                                     std::span<const transfer::Copy> uploads) const override {
    return process_engine().start_round_trip(downloads, uploads);
  }
  [[nodiscard]] std::shared_ptr<std::byte> borrow_pinned(std::size_t bytes, std::uintptr_t gpu_address) const override {
    return process_engine().borrow_pinned(bytes, gpu_address);
  }
  [[nodiscard]] channel::OperationRef borrow_gpu_buffer(std::size_t bytes, std::uintptr_t gpu_address) const override {
    return channel::borrow_gpu_buffer(process_engine(), bytes, gpu_address);
  }
  [[nodiscard]] driver::BoundStream bind_to_buffer(CUstream stream, std::uintptr_t gpu_address) const override {
    return process_engine().bind_to_buffer(stream, gpu_address);
  }
  [[nodiscard]] driver::DefaultStream& default_stream_of(CUcontext context) const override {
    return process_engine().default_stream_of(context);
  }
  [[nodiscard]] bool preload(CUcontext context) const override { return process_engine().preload(context); }
  [[nodiscard]] bool has_loaded_kernels(CUcontext context) const override {
    return process_engine().has_loaded_kernels(context);
  }
  [[nodiscard]] bool has_lost_a_context(CUcontext context) const override {
    return process_engine().has_lost_a_context(context);
  }
  [[nodiscard]] group::LocalWork make_local_copy(const channel::Operation& to,
                                                 const channel::Operation& from) const override {
    return collective::make_local_copy(process_engine, to, from);
  }
  [[nodiscard]] bool can_reduce_on_gpu(std::uintptr_t gpu_address) const override {
    return collective::can_reduce_on_gpu(process_engine(), gpu_address);
  }
  [[nodiscard]] group::LocalWork make_local_reduction(collective::LocalReduction reduction,
                                                      std::uintptr_t gpu_address) const override {
    return collective::make_local_reduction(process_engine, std::move(reduction), gpu_address);
  }
  [[nodiscard]] std::uint64_t host_identity() const override { return group::host_identity(); }
  [[nodiscard]] std::unique_ptr<group::ProcessGroup> join(const group::Membership& membership) const override {
    return group::join(membership, process_engine, channel_options);
  }
};

}  // namespace
}  // namespace gpupeer::api

const void* gpupeer_layer_services(const char* version) {
  static constexpr gpupeer::api::ProcessServices services;
  return std::string_view(version) == GPUPEER_VERSION ? static_cast<const gpupeer::api::LayerServices*>(&services)
                                                      : nullptr;
}

static_assert(std::is_same_v<decltype(gpupeer_layer_services), gpupeer::api::GetLayerServices>);

int gpupeer_take_offered_copy(const void* copy) {
  const auto& [dst, src, bytes, stream, synchronous] = *static_cast<const gpupeer::guard::OfferedCopy*>(copy);
  try {
    auto& engine = gpupeer::api::process_engine();
    return engine.copy_for_driver({dst, src, bytes}, static_cast<CUstream>(stream), synchronous) ? 1 : 0;
  } catch (const std::exception&) {
    return 0;  // The driver repeats the whole copy, and gives the program its own error if it fails too.
  }
}

static_assert(std::is_same_v<decltype(gpupeer_take_offered_copy), gpupeer::guard::TakeCopy>);

const void* gpupeer_nccl_hooks(const char* version) {
  if (std::string_view(version) != GPUPEER_VERSION) return nullptr;
  const auto options = [](gpupeer::collective::Options defaults) {
    return gpupeer::api::collective_options(0, std::move(defaults));
  };
  return &gpupeer::nccl::overlay_hooks({gpupeer::api::process_engine, options});
}

static_assert(std::is_same_v<decltype(gpupeer_nccl_hooks), gpupeer::guard::nccl::GetHooks>);
