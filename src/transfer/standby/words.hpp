// The host memory through which a StandbyKernel takes its orders and reports on them. The kernel uses this header too.
#pragma once

namespace gpupeer::transfer {

// NOLINTBEGIN(modernize-avoid-c-arrays): kernels are compiled without the standard library.
struct StandbyWords {
  static constexpr unsigned most_blocks = 8;
  /// A kernel ends after this many orders, so whoever waits for the whole GPU never waits long.
  static constexpr unsigned most_orders = 32;
  /// How often a block looks for an order, or for more data, before it gives up. Each look takes about a microsecond.
  static constexpr unsigned most_polls = 100;

  /// The words of an order. `count` is the address of the block's StreamedCount, or 0 if the copy is not streamed.
  enum OrderWord : unsigned { dst, src, bytes, count, is_download, order_words };
  /// A word has this bit once the order is given. Until then it says how often the block may look for it, so 0 tells
  /// the block to end.
  static constexpr unsigned long long given = 1ULL << 63;

  /// A state is one of these flags, or none once the block has ended, plus the number of orders that it has carried
  /// out.
  static constexpr unsigned queued = 0x100;
  static constexpr unsigned running = 0x200;

  /// Blocks that poll the same cache line slow each other down, so each order has its own.
  struct alignas(64) Order {
    unsigned long long words[order_words];
  };

  Order orders[most_orders][most_blocks];
  unsigned states[most_blocks];
};
// NOLINTEND(modernize-avoid-c-arrays)

/// How much of its piece a block of a streamed download has written. The same block of the upload reads it.
struct alignas(64) StreamedCount {
  unsigned bytes;
};

}  // namespace gpupeer::transfer
