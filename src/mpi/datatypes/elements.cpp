#include "mpi/datatypes/elements.hpp"

#include <algorithm>

#include "driver/handles.hpp"
#include "mpi/errors.hpp"
#include "mpi/memory/run_copier.hpp"

namespace gpupeer::mpi {
namespace {

/// Finds a byte of the buffer that is on a GPU. A byte of managed memory is returned only if there is no
/// other, so that the result tells whether the host would fault on the buffer.
GpuByte find_gpu_byte(std::uintptr_t base, std::int64_t count, const Layout& layout) {
  GpuByte found;
  if (count <= 0 || !is_cuda_loaded()) return found;
  const auto settles = [&](std::uintptr_t address) {
    const transfer::Region region = region_at(address);
    if (region.on_gpu()) found = {address, region};
    return region.only_on_gpu();
  };
  for (const std::int64_t offset : layout.probe_offsets) {
    if (settles(base + offset)) return found;
  }
  if (count > 1 && layout.size != 0 && !layout.is_one_run(count))
    settles(base + (count - 1) * layout.extent + layout.low);
  return found;
}

}  // namespace

bool is_no_datatype(MPI_Datatype type) { return type == MPI_DATATYPE_NULL || type == MPI_Datatype{}; }

std::size_t bytes_in(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0 && !is_no_datatype(type)) check_mpi(PMPI_Type_size_x(type, &size));
  return count * size;
}

bool touches_gpu(const void* buffer, MPI_Count count, MPI_Datatype type) {
  if (count <= 0 || is_no_datatype(type) || !is_cuda_loaded()) return false;
  return find_gpu_byte(driver::to_address(buffer), count, *Layout::of(type)).address != 0;
}

Elements::Elements(const void* buffer, MPI_Count count, MPI_Datatype type)
    : base_(driver::to_address(buffer)),
      count_(std::max<MPI_Count>(count, 0)),
      layout_(Layout::of(type)),
      gpu_byte_(find_gpu_byte(base_, count_, *layout_)) {}

std::optional<std::uintptr_t> Elements::contiguous_address() const {
  if (!layout_->is_one_run(count_)) return std::nullopt;
  return base_ + layout_->low;
}

std::pair<std::int64_t, std::int64_t> Elements::span() const {
  if (bytes() == 0) return {0, 0};
  const std::int64_t last = (count_ - 1) * layout_->extent;
  return {layout_->low + std::min<std::int64_t>(last, 0), layout_->high + std::max<std::int64_t>(last, 0)};
}

void Elements::gather(void* packed) const {
  std::uintptr_t next = driver::to_address(packed);
  RunCopier copier(gpu_address(), next);
  layout_->walk(base_, count_, [&](std::uintptr_t address, std::size_t length) {
    copier.add(std::exchange(next, next + length), address, length);
    return true;
  });
  copier.finish();
}

void Elements::scatter(const void* packed, std::size_t bytes) const {
  if (bytes == 0) return;
  std::uintptr_t next = driver::to_address(packed);
  RunCopier copier(gpu_address(), next);
  layout_->walk(base_, count_, [&](std::uintptr_t address, std::size_t length) {
    length = std::min(length, bytes);
    copier.add(address, std::exchange(next, next + length), length);
    bytes -= length;
    return bytes != 0;
  });
  copier.finish();
}

void Elements::copy_to(void* mirror) const { copy_mirror(mirror, true); }

void Elements::copy_from(const void* mirror) const { copy_mirror(mirror, false); }

void Elements::copy_mirror(const void* mirror, bool out) const {
  const std::uintptr_t shift = driver::to_address(mirror) - base_;
  RunCopier copier(gpu_address(), base_ + layout_->low + shift);
  layout_->walk(base_, count_, [&](std::uintptr_t address, std::size_t length) {
    copier.add(out ? address + shift : address, out ? address : address + shift, length);
    return true;
  });
  copier.finish();
}

}  // namespace gpupeer::mpi
