// Copies between pageable host memory and a GPU, several times faster than the driver does. Threads move the data
// between that memory and a ring in a staging buffer, while the GPU's DMA engine moves it between the ring and the
// GPU.
#pragma once

#include "transfer/copy.hpp"
#include "transfer/staging/buffer_pool.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace gpupeer::transfer {

inline constexpr std::size_t least_threaded_copy = base::mib;
inline constexpr std::size_t most_copy_threads = 11;

/// Whether `copy_pageable` is likely to beat the driver. A short copy gains only if it follows another on this thread,
/// since the helpers are then awake or worth waking. Call it once for each copy: it records the time, in order to
/// recognise a series.
[[nodiscard]] bool is_worth_threads(std::size_t bytes);

/// Waits for the stream's earlier work, and returns once the copy has finished. The stream's
/// context must be current. Returns false, with nothing copied, if the threads or all the buffers are taken.
[[nodiscard]] bool copy_pageable(const Copy& copy, Direction direction, const EngineStream& stream,
                                 StagingBufferPool& pool, ThreadPool& threads);

}  // namespace gpupeer::transfer
