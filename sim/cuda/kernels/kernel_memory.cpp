#include "sim/cuda/kernels/kernel_memory.hpp"

#include <algorithm>

#include "sim/cuda/driver.hpp"

namespace gpupeer::sim {
namespace {

/// The latency of a dependent read, not counting the time that its cache line takes on the link.
constexpr double round_trip_seconds = 500e-9;
constexpr std::size_t cache_line_bytes = 128;

/// ThreadSanitizer does not instrument the kernels, so accesses that could race with the host's go through the
/// Interconnect, which it does instrument.
#ifdef GPUPEER_SIM_THREAD_SANITIZER
constexpr bool watches_host_memory = true;
#else
constexpr bool watches_host_memory = false;
#endif

}  // namespace

void KernelMemory::trap() { throw CudaError{CUDA_ERROR_LAUNCH_FAILED}; }

std::byte* KernelMemory::find_shared(CUdeviceptr address, std::size_t bytes) {
  if (address < shared_base) return nullptr;
  require(address % bytes == 0, CUDA_ERROR_MISALIGNED_ADDRESS);
  require(address - shared_base < shared_.size() && address - shared_base + bytes <= shared_.size(),
          CUDA_ERROR_ILLEGAL_ADDRESS);
  return &shared_[address - shared_base];
}

KernelMemory::RegionView& KernelMemory::check_access(std::size_t access, CUdeviceptr address, std::size_t bytes,
                                                     bool writing) {
  require(address % bytes == 0, CUDA_ERROR_MISALIGNED_ADDRESS);
  if (!last_used_[access]->holds(address, bytes)) {
    const auto region = driver_.memory.find(address);
    require(region && region->is_accessible_from(context_, writing), CUDA_ERROR_ILLEGAL_ADDRESS);
    const RegionView fresh{region->base, region->size, region->data, 0, 0, {nullptr, 0, region->gpu(), region}};
    last_used_[access] = &views_.try_emplace({region->base, writing}, fresh).first->second;
    require(last_used_[access]->holds(address, bytes), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  RegionView& view = *last_used_[access];
  view.span.data = view.count_access(address, bytes);
  view.span.size = bytes;
  if (view.moved >= view.effects.valid_below) {
    view.effects =
        driver_.interconnect.apply_faults(Interconnect::kernel_transfer(context_.gpu, view.span, writing, view.moved));
    const bool watched =
        watches_host_memory && (view.span.region->is_host() || view.span.region->kind == Region::Kind::managed);
    const bool plain = !watched && driver_.interconnect.is_plain_copy(view.effects, view.span.gpu, writing);
    view.fast_path_below = plain ? view.effects.valid_below : 0;
  }
  return view;
}

void KernelMemory::read(std::size_t access, CUdeviceptr address, void* to, std::size_t bytes, bool is_volatile) {
  if (const std::byte* const shared = find_shared(address, bytes)) {
    std::memcpy(to, shared, bytes);
    return;
  }
  const RegionView& view = check_access(access, address, bytes, false);
  driver_.interconnect.deliver({static_cast<std::byte*>(to), bytes, context_.gpu}, view.span, view.effects);
  if (is_volatile && bytes == sizeof(std::uint32_t) && driver_.interconnect.hides_changes(view.span, context_.gpu)) {
    std::uint32_t word = 0;
    std::memcpy(&word, to, bytes);
    std::memcpy(to, &first_seen_.try_emplace(address, word).first->second, bytes);
  }
}

void KernelMemory::write(std::size_t access, CUdeviceptr address, void* from, std::size_t bytes) {
  if (std::byte* const shared = find_shared(address, bytes)) {
    shared_changed_ = shared_changed_ || std::memcmp(shared, from, bytes) != 0;
    std::memcpy(shared, from, bytes);
    return;
  }
  const RegionView& view = check_access(access, address, bytes, true);
  driver_.interconnect.deliver(view.span, {static_cast<std::byte*>(from), bytes, context_.gpu}, view.effects);
}

void KernelMemory::await_write() {
  account_accesses();
  driver_.scheduler.await_write();
  require(context_.error == CUDA_SUCCESS, context_.error);
}

void KernelMemory::account_accesses() {
  const double start = clock_;
  bool wrote = false;
  for (const auto& [key, view] : views_) {
    const bool writing = key.second;
    const std::size_t unit = writing ? 0 : timing_.dependent_read_bytes;
    const std::uint64_t round_trips = unit == 0 ? 0 : view.moved / unit;
    const std::uint64_t bytes = round_trips > 0 ? round_trips * cache_line_bytes : view.moved;
    double end = start;
    driver_.interconnect.account_kernel_transfer(Interconnect::kernel_transfer(context_.gpu, view.span, writing, bytes),
                                                 timing_.repeats, end);
    clock_ = std::max(clock_, end + static_cast<double>(round_trips) * round_trip_seconds);
    wrote = wrote || writing;
  }
  std::ranges::fill(last_used_, &empty_view_);
  views_.clear();
  if (wrote) driver_.scheduler.note_write();
}

}  // namespace gpupeer::sim
