// Caches CUDA IPC handles and mappings, which are slow to make. An allocation is known by the driver's number for it,
// which is never used again, so a freed address that comes back is a new allocation.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "channel/copies/ring.hpp"
#include "channel/copies/unmapper.hpp"
#include "channel/operation.hpp"

namespace gpupeer::channel {

inline constexpr std::size_t max_mappings = 1024;

/// This process's allocations that the peer may have mapped.
class ExportCache {
 public:
  /// All zero for host memory.
  [[nodiscard]] Uuid gpu_of(const transfer::Region& region);
  /// Also sets `ipc_handle`, if the buffer can be mapped.
  [[nodiscard]] BufferHandle describe(const Operation& operation, CUipcMemHandle& ipc_handle);

  /// Whether to search for freed allocations, which new ones often take the place of: after any new export, or after
  /// 16 MiB of them once there are more than `max_mappings`.
  [[nodiscard]] bool worth_searching() const {
    return new_bytes_ >= (entries_.size() <= max_mappings ? 1 : 16 * base::mib);
  }

  /// Up to `most` of those that have been freed. Their memory stays taken until the peer unmaps them.
  [[nodiscard]] std::vector<std::uint64_t> take_freed(std::size_t most);

 private:
  struct Entry {
    CUdeviceptr base;
    Uuid gpu;
    CUipcMemHandle handle;
  };

  std::unordered_map<std::uint64_t, Entry> entries_;
  std::map<CUdevice, Uuid> uuids_;
  std::size_t new_bytes_ = 0;  ///< Exported since the last search for freed ones.
};

/// The peer's allocations, mapped into this process.
class MappingCache {
 public:
  struct Close {
    Unmapper* unmapper;
    transfer::ContextStateRef context;
    std::size_t bytes;
    void operator()(CUdeviceptr base) const noexcept { unmapper->close({context, base, bytes}); }
  };
  struct Mapping {
    base::Owner<CUdeviceptr, Close> base;
    Uuid gpu{};  ///< Where the memory is.
    std::size_t bytes = 0;
    std::uint64_t last_use = 0;
  };
  /// A copy holds on to its mapping, which is closed once neither the cache nor any copy has it.
  using Ref = std::shared_ptr<Mapping>;

  explicit MappingCache(EngineSource engine) : engine_(std::move(engine)) {}

  /// Throws a `driver` error if it cannot be mapped now, and refuses a range that lies outside it.
  [[nodiscard]] Ref open(CUcontext context, const BufferHandle& memory, const CUipcMemHandle& ipc_handle,
                         std::size_t bytes);

  /// See Unmapper::catch_up.
  void catch_up() { unmapper_.catch_up(); }
  [[nodiscard]] bool has_closes_waiting() const { return unmapper_.has_waiting(); }
  void forget(std::uint64_t allocation);
  void forget_all() { open_.clear(); }
  /// Waits no longer than closing takes on an idle GPU.
  void forget_all_and_wait() {
    forget_all();
    unmapper_.finish();
  }

 private:
  EngineSource engine_;
  Unmapper unmapper_;
  std::map<std::pair<std::uint64_t, CUcontext>, Ref> open_;
  std::uint64_t uses_ = 0;
};

}  // namespace gpupeer::channel
