#include "mpi/memory/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/units.hpp"
#include "mpi/loading/library.hpp"

namespace gpupeer::mpi {
namespace {

/// The most pageable memory that is kept for reuse.
constexpr std::size_t most_kept = base::gib;

/// Mappings kept for reuse. Each is a power of two long, and is filed under its exponent.
class IdleMappings {
 public:
  std::byte* take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    return pop(bytes);
  }

  /// Any of it may have been written, so each counts in full, and the largest go when there is too much.
  void give(std::byte* data, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    idle_.at(std::countr_zero(bytes)).push_back(data);
    total_ += bytes;
    for (std::size_t size = std::bit_floor(total_); total_ > most_kept;) {
      if (std::byte* const dropped = pop(size)) {
        ::munmap(dropped, size);
      } else {
        size /= 2;
      }
    }
  }

 private:
  std::byte* pop(std::size_t bytes) {
    std::vector<std::byte*>& idle = idle_.at(std::countr_zero(bytes));
    if (idle.empty()) return nullptr;
    std::byte* const data = idle.back();
    idle.pop_back();
    total_ -= bytes;
    return data;
  }

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 64> idle_;
  std::size_t total_ = 0;
};

std::size_t mapping_size(std::size_t bytes) { return std::bit_ceil(std::max(bytes, 4 * base::kib)); }

std::byte* map_lazily(std::size_t bytes) {
  void* const data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) base::fail_with_errno(fmt::format("cannot map {} bytes of host memory for staging", bytes));
  return static_cast<std::byte*>(data);
}

}  // namespace

HostMemory pinned_memory(std::size_t bytes, std::uintptr_t gpu_address) {
  HostMemory pinned = gpu_address != 0 ? library().borrow_pinned(bytes, gpu_address) : nullptr;
  return pinned ? pinned : pageable_memory(bytes);
}

HostMemory pageable_memory(std::size_t bytes) {
  if (bytes > most_kept) return {map_lazily(bytes), [bytes](std::byte* data) { ::munmap(data, bytes); }};
  static auto* const idle = new IdleMappings;
  const std::size_t size = mapping_size(bytes);
  std::byte* const kept = idle->take(size);
  return {kept != nullptr ? kept : map_lazily(size), [size](std::byte* data) { idle->give(data, size); }};
}

HostMemory FallbackBuffers::take(std::size_t bytes) {
  if (bytes > longest_kept) return pageable_memory(bytes);
  const std::size_t size = mapping_size(bytes);
  std::vector<HostMemory>& kept = kept_.at(std::countr_zero(size));
  if (kept.empty()) return pageable_memory(bytes);
  HostMemory memory = std::move(kept.back());
  kept.pop_back();
  kept_bytes_ -= size;
  return memory;
}

void FallbackBuffers::give_back(HostMemory memory, std::size_t bytes) {
  constexpr std::size_t most_kept_bytes = 64 * base::mib;
  if (bytes > longest_kept || kept_bytes_ >= most_kept_bytes) return;
  const std::size_t size = mapping_size(bytes);
  kept_.at(std::countr_zero(size)).push_back(std::move(memory));
  kept_bytes_ += size;
}

}  // namespace gpupeer::mpi
