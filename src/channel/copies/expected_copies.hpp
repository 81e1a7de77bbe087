// The messages whose copies to or from the ring in host memory are about to be queued, and the StandbyKernel that waits
// for them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "channel/copies/ring.hpp"

namespace gpupeer::channel {

/// Copies that a StandbyKernel has been given.
struct StandbyOrder {
  std::shared_ptr<transfer::StandbyKernel> kernel;
  unsigned number = 0;
};

/// Whether this end of a message would gain from streaming. The kernel is then on the GPU for long, so the program must
/// be waiting for the message, and not about to run kernels of its own.
[[nodiscard]] bool suits_streaming(const Operation& operation);

class ExpectedCopies {
 public:
  explicit ExpectedCopies(transfer::Direction direction) : direction_(direction) {}

  [[nodiscard]] bool empty() const { return operations_.empty(); }
  [[nodiscard]] bool includes(const OperationRef& operation) const;

  /// Ignores an operation that does not suit the kernel, or whose context is not that of the others. The first of a set
  /// of operations reserves the kernel.
  void add(const OperationRef& operation, bool is_streamed, const EngineSource& engine);
  /// Says that an operation's last copy has started.
  void remove(const OperationRef& operation) { std::erase(operations_, operation); }

  void launch() const {
    if (kernel_) kernel_->launch();
  }

  /// Null if the operation is not expected, or no kernel could be reserved.
  [[nodiscard]] const transfer::StandbyKernel* kernel_for(const OperationRef& operation) const {
    return includes(operation) ? kernel_.get() : nullptr;
  }

  /// Gives copies of the expected operations to the kernel. Returns nothing if there is none, or it refuses them. With
  /// `counts` there must be one copy, which is streamed.
  [[nodiscard]] std::optional<StandbyOrder> start(std::span<const transfer::Copy> copies, CUdeviceptr counts) const;

  /// Dismisses the kernel if every operation has been removed or is done.
  void dismiss_if_none_is_left();
  /// Forgets all operations and dismisses the kernel.
  void dismiss() noexcept;

 private:
  transfer::Direction direction_;
  std::vector<OperationRef> operations_;
  std::shared_ptr<transfer::StandbyKernel> kernel_;
};

}  // namespace gpupeer::channel
