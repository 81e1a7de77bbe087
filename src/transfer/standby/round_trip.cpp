#include "transfer/standby/round_trip.hpp"

#include <algorithm>
#include <vector>

#include "driver/context.hpp"
#include "transfer/region.hpp"
#include "transfer/resources.hpp"
#include "transfer/standby/standby_kernel.hpp"

namespace gpupeer::transfer {
namespace {

/// The context whose kernels can make this copy, or null. A copy that overruns its buffer is left to the engine's
/// ordinary path, which names the mistake.
CUcontext context_of_kernel(Resources& resources, CUdeviceptr on_gpu, CUdeviceptr on_host, std::size_t bytes) {
  const Region gpu = find_region(on_gpu);
  if (!StandbyKernel::can_reach(gpu, on_gpu, bytes)) return nullptr;
  CUcontext context = resources.context_for(gpu);
  const driver::ContextScope scope(context);  // Whether memory is addressable depends on the current context.
  const Region host = find_region(on_host);
  return host.kind == MemoryKind::pinned && host.addressable && bytes <= host.end - on_host ? context : nullptr;
}

}  // namespace

RoundTrip start_round_trip(Resources& resources, std::span<const Copy> downloads, std::span<const Copy> uploads) {
  if (uploads.empty() || downloads.size() + uploads.size() > StandbyKernel::most_copies) return nullptr;
  std::vector<Copy> copies(downloads.begin(), downloads.end());
  copies.insert(copies.end(), uploads.begin(), uploads.end());
  const std::size_t longest = std::ranges::max(copies, {}, &Copy::bytes).bytes;
  // With more data, the work between the two directions takes so long that the kernel would give up.
  if (longest > 64 * base::kib) return nullptr;

  const std::size_t first_upload = downloads.size();
  CUcontext context = nullptr;
  for (std::size_t index = 0; index < copies.size(); ++index) {
    const auto [dst, src, bytes] = copies[index];
    CUcontext own = index < first_upload ? context_of_kernel(resources, src, dst, bytes)
                                         : context_of_kernel(resources, dst, src, bytes);
    if (own == nullptr || (index != 0 && own != context)) return nullptr;
    context = own;
  }
  const StandbyWork work{downloads.empty() ? Direction::upload : Direction::download, longest,
                         static_cast<unsigned>(std::max(downloads.size(), uploads.size()))};
  auto kernel = StandbyKernel::reserve(resources.state_of(context), work);
  if (!kernel) return nullptr;
  kernel->launch();
  return [kernel = std::move(kernel), copies = std::move(copies), first_upload](Direction direction) {
    const bool is_last = direction == Direction::upload;
    const auto own = is_last ? std::span(copies).subspan(first_upload) : std::span(copies).first(first_upload);
    if (own.empty()) return true;
    const auto number = kernel->start(direction, own);
    if (is_last || !number) kernel->dismiss();
    return number && kernel->wait_for(*number) == StandbyKernel::Progress::copied;
  };
}

}  // namespace gpupeer::transfer
