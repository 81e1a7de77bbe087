#include "mpi/memory/residence.hpp"

#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <limits>
#include <utility>

#include "base/files.hpp"
#include "base/text.hpp"
#include "driver/cuda.hpp"

namespace gpupeer::mpi {
namespace {

/// Field 47 of /proc/self/stat. The second field is a name in brackets, which may hold anything.
std::uintptr_t start_of_heap() {
  const std::string stat = base::read_file("/proc/self/stat").value_or("");
  const auto fields = base::words(std::string_view(stat).substr(stat.rfind(')') + 1));
  const auto start = fields.size() > 44 ? base::parse_number<std::uintptr_t>(fields[44]).value_or(0) : 0;
  return start != 0 ? start : std::numeric_limits<std::uintptr_t>::max();
}

/// Empty if unknown.
std::pair<std::uintptr_t, std::uintptr_t> bounds_of_stack() {
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  ::pthread_attr_getstack(&attributes, &lowest, &bytes);
  ::pthread_attr_destroy(&attributes);
  const auto begin = reinterpret_cast<std::uintptr_t>(lowest);
  return {begin, begin + bytes};
}

/// Grows whenever the process loads a shared library.
std::uint64_t libraries_loaded() noexcept {
  std::uint64_t count = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* result) {
        *static_cast<std::uint64_t*>(result) = first->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// The driver maps nothing in the process's heap or in this thread's stack. This test takes a few nanoseconds, and
/// asking the driver takes a hundred.
bool is_heap_or_stack(std::uintptr_t address) {
  static const std::uintptr_t heap = start_of_heap();
  if (address >= heap && address < reinterpret_cast<std::uintptr_t>(::sbrk(0))) return true;
  // Only the part in use counts: below it, an unlimited stack's bounds may hold later mappings.
  thread_local const auto stack = bounds_of_stack();
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return frame >= stack.first && address >= frame && address < stack.second;
}

}  // namespace

bool is_cuda_loaded() noexcept {
  static std::atomic<bool> loaded{false};
  static std::atomic<std::uint64_t> absent_at{0};
  if (loaded.load(std::memory_order_relaxed)) return true;
  const std::uint64_t now = libraries_loaded();
  if (now == absent_at.load(std::memory_order_relaxed)) return false;
  const auto is_driver = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
    const std::string_view path = library->dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with("libcuda.so") ? 1 : 0;
  };
  if (::dl_iterate_phdr(is_driver, nullptr) == 0) {
    absent_at.store(now, std::memory_order_relaxed);
    return false;
  }
  loaded.store(true, std::memory_order_relaxed);
  return true;
}

transfer::Region region_at(std::uintptr_t address) {
  if (is_heap_or_stack(address)) return {};
  // Programs send from the same few allocations, and the driver confirms one by its first address much sooner than it
  // looks up any other.
  thread_local std::array<transfer::Region, 8> recent;
  thread_local std::size_t oldest = 0;
  for (transfer::Region& known : recent) {
    if (!known.holds(address)) continue;
    if (transfer::still_allocated(known.begin, known.allocation)) return known;
    known = {};
  }
  const transfer::Region region = transfer::peek_at_region(address);
  if (region.kind == transfer::MemoryKind::device && region.has_synchronous_copies)
    recent.at(oldest++ % recent.size()) = region;
  if (region.only_on_gpu() && !region.has_synchronous_copies) {
    // Programs call MPI straight after cudaMemcpy or cudaMemset, which may return before the data has landed. This
    // waits for those, and makes later ones wait. Only memory from cudaMalloc is sure to allow it.
    unsigned synchronous = 1;
    driver::cuda_library().pointer_set_attribute.attempt(&synchronous, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
  }
  return region;
}

bool is_gpu_only(std::uintptr_t address) {
  // Until CUDA is loaded, asking whether it is takes the loader's lock.
  return !is_heap_or_stack(address) && is_cuda_loaded() && region_at(address).only_on_gpu();
}

}  // namespace gpupeer::mpi
