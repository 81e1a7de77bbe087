// This file models CUDA's unified address space. It records every allocation and mapping, and translates an address to
// the host memory that holds its bytes.
#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/units.hpp"
#include "sim/cuda/context.hpp"
#include "sim/cuda/memory/storage.hpp"
#include "sim/state/hardware.hpp"

namespace gpupeer::sim {

struct Completion;

inline constexpr std::size_t device_page = 2 * base::mib;

/// The access that each GPU has to pool or VMM memory.
using AccessRights = std::array<CUmemAccess_flags, max_gpus>;

struct Pool {
  int gpu = 0;
  bool is_default = false;
  std::shared_ptr<AccessRights> access_rights;
  std::uint64_t release_threshold = 0;
};

/// Memory from cuMemCreate.
struct PhysicalAllocation {
  std::shared_ptr<Storage> storage;
  bool shareable = false;
  bool imported = false;
  int references = 1;  ///< How often its handle must still be released.
};

/// An allocation, registration or mapping, or a module's `__device__` variable.
struct Region {
  enum class Kind { device, variable, ipc_import, pool, vmm, managed, pinned, registered };

  Kind kind = Kind::device;
  CUdeviceptr base = 0;
  std::size_t size = 0;
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;              ///< Null for registered memory.
  std::shared_ptr<PhysicalAllocation> physical;  ///< Set for VMM memory.
  Context* context = nullptr;                    ///< Null for pool and VMM memory, which use `access_rights`.
  std::shared_ptr<AccessRights> access_rights;
  CUmemoryPool pool = nullptr;
  std::uint64_t id = 0;
  unsigned ipc_access_kind = 0;    ///< For imported memory, `access_kind::ipc_legacy` or `access_kind::ipc_vmm`.
  std::uint64_t ipc_inode = 0;     ///< For `ipc_import` memory, the inode of the exporter's file.
  int references = 1;              ///< The number of IPC opens not yet closed, or 0 once a free is queued.
  std::set<const Context*> users;  ///< The contexts that have queued copies to or from this region.
  /// What each byte held before its last write. It is kept only for `stale` faults.
  std::unique_ptr<Storage> previous_contents;
  bool sync_memops = false;
  std::shared_ptr<const Completion> pending_write;  ///< The end of the last synchronous call that returned early.

  [[nodiscard]] int gpu() const { return storage ? storage->gpu() : host_memory; }
  [[nodiscard]] bool is_host() const { return gpu() == host_memory && kind != Kind::managed; }
  [[nodiscard]] bool is_accessible_from(const Context& from, bool writing) const;
};

/// A contiguous range of bytes. If it has no region, it is pageable memory or a value that queued work holds, such as a
/// kernel's registers.
struct MemorySpan {
  std::byte* data = nullptr;
  std::size_t size = 0;
  int gpu = host_memory;
  std::shared_ptr<Region> region;

  [[nodiscard]] std::size_t offset() const { return static_cast<std::size_t>(data - region->data); }
  [[nodiscard]] MemorySpan part(std::size_t skip, std::size_t bytes) const { return {data + skip, bytes, gpu, region}; }
};

/// The regions of one process, by address. Device addresses come from a range that faults if the host accesses it.
class AddressSpace {
 public:
  struct Range {
    CUdeviceptr base = 0;
    std::size_t size = 0;
  };

  AddressSpace();

  /// Reserves the lowest free device addresses, so freed addresses are reused at once.
  [[nodiscard]] CUdeviceptr reserve(std::size_t bytes, std::size_t alignment);
  void release(CUdeviceptr base) { reservations_.erase(base); }
  /// Returns the reservation that contains `address`, or an empty range.
  [[nodiscard]] Range reservation(CUdeviceptr address) const;

  /// Adds a region and returns its address, which is chosen here if the region has none.
  CUdeviceptr add(Region region);
  void remove(const Region& region);
  void remove_owned_by(const Context& context);

  /// Null if the address is in no region.
  [[nodiscard]] std::shared_ptr<Region> find(CUdeviceptr address) const;
  /// Returns the region that starts at `base`. Throws unless there is one and it has one of these kinds.
  [[nodiscard]] std::shared_ptr<Region> at(CUdeviceptr base, std::initializer_list<Region::Kind> kinds) const;
  [[nodiscard]] std::shared_ptr<Region> find_ipc_import(const Context& context, std::uint64_t ipc_inode) const;
  [[nodiscard]] bool overlaps(CUdeviceptr address, std::size_t bytes) const;

  /// Resolves a range to one span, or to several if it covers adjacent VMM mappings. Throws `error` if part of it is
  /// not mapped.
  [[nodiscard]] std::vector<MemorySpan> spans(CUdeviceptr address, std::size_t bytes, CUresult error) const;

  [[nodiscard]] std::size_t pinned_bytes() const;
  [[nodiscard]] bool is_device_address(CUdeviceptr address) const { return address - device_.base < device_.size; }

 private:
  Range device_;
  std::map<CUdeviceptr, std::size_t> reservations_;
  std::map<CUdeviceptr, std::shared_ptr<Region>> regions_;
  std::uint64_t regions_made_ = 0;
};

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline std::byte* pointer_to(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }

}  // namespace gpupeer::sim
