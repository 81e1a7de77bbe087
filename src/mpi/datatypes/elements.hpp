// A buffer as an MPI call names it, by an address, a count and a datatype, and the copies that pack and unpack it.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "mpi/datatypes/layout.hpp"
#include "mpi/memory/residence.hpp"

namespace gpupeer::mpi {

[[nodiscard]] bool is_no_datatype(MPI_Datatype type);

/// The size of that much data, or 0 for a null type. It is quick whatever the type, since that is not decoded.
[[nodiscard]] std::size_t bytes_in(MPI_Count count, MPI_Datatype type);

/// Whether MPI would touch GPU memory through these arguments, `MPI_BOTTOM` and displaced types included. False for no
/// elements and for a null type, which the real call may judge. Starts no CUDA.
[[nodiscard]] bool touches_gpu(const void* buffer, MPI_Count count, MPI_Datatype type);

/// One byte of a buffer that is on a GPU, and the allocation that holds it. The address is 0 if there is no such byte.
struct GpuByte {
  std::uintptr_t address = 0;
  transfer::Region region;
};

/// The buffer's parts may lie in any memory. Only the constructor calls MPI, so any thread may
/// copy, even after the datatype is freed. Errors are base::Error.
///
/// Copies have finished when they return. They run on a stream of our own, which waits for none of the application's.
class Elements {
 public:
  Elements(const void* buffer, MPI_Count count, MPI_Datatype type);

  [[nodiscard]] const Layout& layout() const { return *layout_; }
  /// The size of the data, not counting holes.
  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(count_) * layout_->size; }
  /// Where the bytes begin, if they are one run.
  [[nodiscard]] std::optional<std::uintptr_t> contiguous_address() const;
  /// One of its bytes that is on a GPU; 0 if none is.
  [[nodiscard]] std::uintptr_t gpu_address() const { return gpu_byte_.address; }
  /// The allocation that holds that byte.
  [[nodiscard]] const transfer::Region& gpu_region() const { return gpu_byte_.region; }
  /// Its bytes lie from `first` to before `second`, counted from the buffer's address.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> span() const;

  /// Packs it into `bytes()` of GPU or host memory.
  void gather(void* packed) const;
  /// Unpacks the first `bytes`, which may end inside an element. Holes, and all that follows, are left alone.
  void scatter(const void* packed, std::size_t bytes) const;

  /// Copy its bytes, and no hole, to and from a buffer of the same layout at `mirror`.
  void copy_to(void* mirror) const;
  void copy_from(const void* mirror) const;

 private:
  void copy_mirror(const void* mirror, bool out) const;

  std::uintptr_t base_;
  std::int64_t count_;
  std::shared_ptr<const Layout> layout_;
  GpuByte gpu_byte_;
};

}  // namespace gpupeer::mpi
