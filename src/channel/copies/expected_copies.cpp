#include "channel/copies/expected_copies.hpp"

#include <algorithm>
#include <utility>

namespace gpupeer::channel {
namespace {

using transfer::StandbyKernel;

/// The other end of the copy is in a ring, whose chunks are as well aligned as the address 0.
transfer::Copy copy_of(const Operation& operation) { return {0, operation.address, operation.bytes}; }

}  // namespace

bool suits_streaming(const Operation& operation) {
  return operation.is_blocking && StandbyKernel::suits_streaming(copy_of(operation));
}

bool ExpectedCopies::includes(const OperationRef& operation) const {
  return std::ranges::find(operations_, operation) != operations_.end();
}

void ExpectedCopies::add(const OperationRef& operation, bool is_streamed, const EngineSource& engine) {
  const unsigned blocks = kernel_ ? kernel_->blocks() : transfer::StandbyWords::most_blocks;
  const bool suits = is_streamed || (operation->bytes != 0 && StandbyKernel::suits(copy_of(*operation), blocks));
  if (!suits || (!empty() && operations_.front()->context != operation->context) ||
      !StandbyKernel::can_reach(operation->region, operation->address, operation->bytes)) {
    return;
  }
  // The context may have been reset. The operation's own copy reports that.
  if (empty() && transfer::still_allocated(operation->address, operation->region.allocation))
    kernel_ = engine().reserve_standby(operation->context,
                                       {direction_, operation->bytes, StandbyKernel::most_copies, is_streamed});
  operations_.push_back(operation);
}

std::optional<StandbyOrder> ExpectedCopies::start(std::span<const transfer::Copy> copies, CUdeviceptr counts) const {
  if (!kernel_) return std::nullopt;
  const auto number =
      counts != 0 ? kernel_->start_streamed(direction_, copies.front(), counts) : kernel_->start(direction_, copies);
  return number ? std::optional(StandbyOrder{kernel_, *number}) : std::nullopt;
}

void ExpectedCopies::dismiss_if_none_is_left() {
  std::erase_if(operations_, [](const OperationRef& operation) { return operation->done.load(); });
  if (empty()) dismiss();
}

void ExpectedCopies::dismiss() noexcept {
  if (const auto kernel = std::exchange(kernel_, nullptr)) kernel->dismiss();
  operations_.clear();
}

}  // namespace gpupeer::channel
