// The messages whose copies to or from the ring in host memory are about to be queued, and the StandbyKernel that waits
// for them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "channel/operation.hpp"
#include "transfer/engine.hpp"

namespace gpupeer::channel {

/// Copies that a StandbyKernel has been given.
struct StandbyOrder {
  std::shared_ptr<transfer::StandbyKernel> kernel;
  unsigned number = 0;
};

class ExpectedCopies {
 public:
  explicit ExpectedCopies(transfer::Direction direction) : direction_(direction) {}

  [[nodiscard]] bool empty() const { return operations_.empty(); }
  [[nodiscard]] bool includes(const OperationRef& operation) const;

  /// Ignores an operation that does not suit a kernel, or whose context is not that of the others.
  void add(const OperationRef& operation);
  /// Says that an operation's last copy has started.
  void remove(const OperationRef& operation) { std::erase(operations_, operation); }

  /// Whether `launch` is due, which it is once for each set of operations.
  [[nodiscard]] bool needs_launch() const { return needs_launch_; }
  void launch(transfer::Engine& engine);

  /// Gives copies of the expected operations to the kernel. Returns nothing if there is none, or it refuses them.
  [[nodiscard]] std::optional<StandbyOrder> start(std::span<const transfer::Copy> copies) const;

  /// Dismisses the kernel if every operation has been removed or is done.
  void dismiss_if_none_is_left();
  /// Forgets all operations and dismisses the kernel.
  void dismiss() noexcept;

 private:
  transfer::Direction direction_;
  std::vector<OperationRef> operations_;
  bool needs_launch_ = false;
  std::shared_ptr<transfer::StandbyKernel> kernel_;
};

}  // namespace gpupeer::channel
