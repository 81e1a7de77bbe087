// This file implements the loads and stores of a running kernel. It checks each address, applies the link's faults and
// accounts for the time that the accesses take.
#pragma once

#include <array>
#include <cstring>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "sim/cuda/links/interconnect.hpp"

namespace gpupeer::sim {

class Driver;

/// How a launch's accesses turn into virtual time.
struct KernelTiming {
  unsigned repeats = 1;  ///< Each access is timed and counted this many times.
  /// If not zero, the kernel reads this many bytes at a time, and each read waits for the one before.
  std::size_t dependent_read_bytes = 0;
};

/// The memory that one running kernel sees. An access that fails throws CudaError, and one that hangs throws Hang. The
/// `access` argument is the number of the instruction. The region that each instruction last used is cached, since the
/// instruction is likely to use it again.
class KernelMemory {
 public:
  KernelMemory(Driver& driver, const Context& context, KernelTiming timing, double& clock)
      : driver_(driver), context_(context), timing_(timing), clock_(clock) {}

  void expect_accesses(std::size_t count) { last_used_.assign(count, &empty_view_); }

  /// A block's shared memory begins at this address, where nothing else can lie.
  static constexpr CUdeviceptr shared_base = CUdeviceptr{1} << 62;
  /// Names the shared memory of the block that runs next.
  void use_shared(std::span<std::byte> shared) { shared_ = shared; }

  /// Whether the block's shared memory has changed since this was last asked.
  bool take_shared_change() { return std::exchange(shared_changed_, false); }

  /// Ends the kernel with an error, as the instruction `trap` does.
  [[noreturn]] static void trap();

  template <class T, std::size_t Count>
  [[gnu::always_inline]] std::array<T, Count> load(std::size_t access, CUdeviceptr address) {
    std::array<T, Count> values;
    RegionView& view = *last_used_[access];
    if (!view.allows_fast_path(address, sizeof values)) [[unlikely]] {
      return load_checked<T, Count>(access, address, false);
    }
    std::memcpy(values.data(), view.count_access(address, sizeof values), sizeof values);
    return values;
  }

  template <class T, std::size_t Count>
  [[gnu::always_inline]] void store(std::size_t access, CUdeviceptr address, std::array<T, Count> values) {
    RegionView& view = *last_used_[access];
    if (!view.allows_fast_path(address, sizeof values)) [[unlikely]] {
      store_volatile(access, address, values);
      return;
    }
    std::memcpy(view.count_access(address, sizeof values), values.data(), sizeof values);
  }

  /// A volatile access to a word of 32 or 64 bits is atomic, since the host may be polling or setting it.
  template <class T, std::size_t Count>
  std::array<T, Count> load_volatile(std::size_t access, CUdeviceptr address) {
    return load_checked<T, Count>(access, address, true);
  }
  template <class T, std::size_t Count>
  [[gnu::noinline]] void store_volatile(std::size_t access, CUdeviceptr address, std::array<T, Count> values) {
    write(access, address, values.data(), sizeof values);
  }

  /// Lets other streams and driver calls run until memory may have changed. They are blocked at all other times while a
  /// kernel runs.
  void await_write();
  /// Advances the clock for the accesses made so far, which count as simultaneous, and clears the cached regions.
  void account_accesses();

 private:
  /// Tracks either the kernel's reads or its writes of one region.
  struct RegionView {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    std::byte* data = nullptr;
    std::uint64_t moved = 0;
    std::uint64_t fast_path_below = 0;  ///< Accesses use memcpy while `moved` stays below this.
    MemorySpan span;
    Interconnect::FaultEffects effects{.valid_below = 0};

    [[nodiscard]] bool holds(CUdeviceptr address, std::size_t bytes) const {
      return address - base < size && size - (address - base) >= bytes;
    }
    [[nodiscard]] bool allows_fast_path(CUdeviceptr address, std::size_t bytes) const {
      return holds(address, bytes) && address % bytes == 0 && moved + bytes < fast_path_below;
    }
    std::byte* count_access(CUdeviceptr address, std::size_t bytes) {
      moved += bytes;
      return data + (address - base);
    }
  };

  template <class T, std::size_t Count>
  [[gnu::noinline]] std::array<T, Count> load_checked(std::size_t access, CUdeviceptr address, bool is_volatile) {
    std::array<T, Count> values{};
    read(access, address, values.data(), sizeof values, is_volatile);
    return values;
  }

  void read(std::size_t access, CUdeviceptr address, void* to, std::size_t bytes, bool is_volatile);
  void write(std::size_t access, CUdeviceptr address, void* from, std::size_t bytes);
  /// The bytes that an access to shared memory means, or null for any other address.
  std::byte* find_shared(CUdeviceptr address, std::size_t bytes);
  /// Checks and counts an access, and returns its region's view with `span` set to the accessed bytes.
  RegionView& check_access(std::size_t access, CUdeviceptr address, std::size_t bytes, bool writing);

  Driver& driver_;
  const Context& context_;
  KernelTiming timing_;
  double& clock_;
  std::span<std::byte> shared_;
  bool shared_changed_ = false;
  RegionView empty_view_;
  /// The key is the region's address and whether the view is for writes.
  std::map<std::pair<CUdeviceptr, bool>, RegionView> views_;
  std::vector<RegionView*> last_used_;
  /// The first value read from each word whose changes a fault hides.
  std::map<CUdeviceptr, std::uint32_t> first_seen_;
};

}  // namespace gpupeer::sim
