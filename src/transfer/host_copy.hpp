// Copies within host memory that leave no data in the copying core's own caches.
#pragma once

#include <cstddef>

namespace gpupeer::transfer {

/// Like `memcpy`, but writes straight to memory where the processor can.
void copy_past_cache(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept;

/// Whether the processor can move lines from a core to the cache that all cores share, as Xeons from Sapphire Rapids on
/// can. A device reads them faster there than from a core or from memory.
[[nodiscard]] bool can_copy_to_shared_cache() noexcept;

/// Like `memcpy`, but leaves the data in that cache. It is only for such processors.
void copy_to_shared_cache(std::byte* dst, const std::byte* src, std::size_t bytes) noexcept;

}  // namespace gpupeer::transfer
