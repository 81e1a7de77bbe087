#include "channel/copies/expected_copies.hpp"

#include <algorithm>
#include <utility>

namespace gpupeer::channel {

bool ExpectedCopies::includes(const OperationRef& operation) const {
  return std::ranges::find(operations_, operation) != operations_.end();
}

void ExpectedCopies::add(const OperationRef& operation) {
  using transfer::StandbyKernel;
  const bool suits = operation->bytes != 0 && operation->bytes <= StandbyKernel::most_bytes &&
                     StandbyKernel::can_reach(operation->region, operation->address, operation->bytes);
  if (!suits || (!empty() && operations_.front()->context != operation->context)) return;
  if (empty()) needs_launch_ = true;
  operations_.push_back(operation);
}

void ExpectedCopies::launch(transfer::Engine& engine) {
  needs_launch_ = false;
  const Operation& longest = **std::ranges::max_element(operations_, {}, &Operation::bytes);
  // The context may have been reset. The operation's own copy reports that.
  if (transfer::still_allocated(longest.address, longest.region.allocation))
    kernel_ = engine.launch_standby(longest.context, direction_, longest.bytes);
}

std::optional<StandbyOrder> ExpectedCopies::start(std::span<const transfer::Copy> copies) const {
  const auto number = kernel_ ? kernel_->start(copies) : std::nullopt;
  return number ? std::optional(StandbyOrder{kernel_, *number}) : std::nullopt;
}

void ExpectedCopies::dismiss_if_none_is_left() {
  std::erase_if(operations_, [](const OperationRef& operation) { return operation->done.load(); });
  if (empty()) dismiss();
}

void ExpectedCopies::dismiss() noexcept {
  if (const auto kernel = std::exchange(kernel_, nullptr)) kernel->dismiss();
  needs_launch_ = false;
  operations_.clear();
}

}  // namespace gpupeer::channel
