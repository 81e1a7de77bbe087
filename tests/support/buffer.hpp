#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "driver/context.hpp"
#include "driver/virtual_memory.hpp"
#include "support/test_cuda.hpp"

// Memory of every kind, for tests and benchmarks.
namespace gpupeer::support {

using Bytes = std::vector<std::uint8_t>;

/// Bytes that differ from place to place and from seed to seed.
inline Bytes noise(std::size_t size, std::uint64_t seed) {
  Bytes bytes(size + 8);
  std::uint8_t* const data = bytes.data();
  for (std::size_t offset = 0; offset < size; offset += 8) {
    std::uint64_t word = (offset + (seed << 40) + 1) * 0x9e3779b97f4a7c15;
    word ^= word >> 29;
    std::memcpy(data + offset, &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

/// A `variable` is a `__device__` array.
enum class Kind { device, pool, vmm, variable, managed, pinned, pageable };
inline constexpr std::array all_kinds{Kind::device,  Kind::pool,   Kind::vmm,     Kind::variable,
                                      Kind::managed, Kind::pinned, Kind::pageable};

inline const char* name_of(Kind kind) {
  return std::array{"device", "pool", "vmm", "variable", "managed", "pinned", "pageable"}.at(
      static_cast<std::size_t>(kind));
}

inline bool supports(CUdevice device, Kind kind) {
  if (kind == Kind::pool) return driver::device_attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
  if (kind != Kind::vmm) return true;
  return driver::device_attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0;
}

class Buffer {
 public:
  Buffer(CUcontext context, Kind kind, std::size_t size) : context_(context), kind_(kind), size_(size) {
    const driver::ContextScope scope(context);
    stream_ = driver::make_stream();
    if (kind == Kind::device) {
      driver::cuda().mem_alloc(&address_, size);
    } else if (kind == Kind::managed) {
      test_cuda().mem_alloc_managed(&address_, size, CU_MEM_ATTACH_GLOBAL);
    } else if (kind == Kind::pool) {
      test_cuda().mem_alloc_async(&address_, size, stream_.get());
      driver::cuda().stream_synchronize(stream_.get());
    } else if (kind == Kind::vmm) {
      CUdevice device = 0;
      driver::cuda().ctx_get_device(&device);
      address_ = mapped_.emplace(driver::VirtualMemory::create(device, size)).get();
    } else if (kind == Kind::variable) {
      const std::string ptx = fmt::format(
          ".version 6.0\n.target sm_50\n.address_size 64\n.visible .global .align 16 .b8 array[{}];\n", size);
      module_ = driver::load_module(ptx.c_str());
      test_cuda().module_get_global(&address_, nullptr, module_.get(), "array");
    } else if (kind == Kind::pinned) {
      pinned_ = driver::allocate_pinned(size);
      address_ = driver::to_address(pinned_.get());
    } else {
      pageable_.resize(size);
      address_ = driver::to_address(pageable_.data());
    }
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    const driver::ContextScope scope(context_);
    if (kind_ == Kind::device || kind_ == Kind::managed || kind_ == Kind::pool)
      driver::cuda().mem_free.attempt(address_);
    pinned_.reset();
    module_.reset();
  }

  [[nodiscard]] CUdeviceptr at(std::size_t offset = 0) const { return address_ + offset; }
  [[nodiscard]] void* pointer(std::size_t offset = 0) const { return driver::to_pointer(at(offset)); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Both go through the driver alone, at once, whatever other streams are doing.
  void write(const Bytes& bytes, std::size_t offset = 0) const {
    move(at(offset), driver::to_address(bytes.data()), bytes.size());
  }
  [[nodiscard]] Bytes read(std::size_t offset = 0, std::size_t size = SIZE_MAX) const {
    Bytes bytes(std::min(size, size_ - offset));
    move(driver::to_address(bytes.data()), at(offset), bytes.size());
    return bytes;
  }

 private:
  void move(CUdeviceptr dst, CUdeviceptr src, std::size_t size) const {
    if (kind_ == Kind::pinned || kind_ == Kind::pageable) {
      std::memcpy(driver::to_pointer(dst), driver::to_pointer(src), size);
      return;
    }
    const driver::ContextScope scope(context_);
    driver::cuda().memcpy_async(dst, src, size, stream_.get());
    driver::cuda().stream_synchronize(stream_.get());
  }

  CUcontext context_;
  Kind kind_;
  std::size_t size_;
  CUdeviceptr address_ = 0;
  driver::Stream stream_;
  std::optional<driver::VirtualMemory> mapped_;
  driver::Module module_;
  driver::PinnedMemory pinned_;
  Bytes pageable_;
};

}  // namespace gpupeer::support
