// The host memory through which a StandbyKernel takes its orders. The kernel uses this header too.
#pragma once

namespace gpupeer::transfer {

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels are compiled without the standard library.
struct StandbyWords {
  static constexpr unsigned most_blocks = 16;
  static constexpr unsigned most_orders = 4;

  /// An order is a destination, a source, and the end of that source. It is complete once none of them is zero.
  static constexpr unsigned order_words = 3;
  /// A destination that tells a block to end.
  static constexpr unsigned long long dismissal = 1;

  /// A state is one of these flags, or none once the block has ended, plus the number of orders that it has carried
  /// out.
  static constexpr unsigned queued = 0x100;
  static constexpr unsigned running = 0x200;

  /// Blocks that poll the same cache line slow each other down, so each order has its own.
  struct alignas(64) Order {
    unsigned long long words[order_words];
  };

  Order orders[most_blocks][most_orders];
  unsigned states[most_blocks];
};
// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace gpupeer::transfer
