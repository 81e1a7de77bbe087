// Everything that the copy engine keeps between copies: its state in each context, and each GPU's staging buffers,
// threads and calibration.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "driver/context.hpp"
#include "transfer/engine.hpp"
#include "transfer/region.hpp"
#include "transfer/staging/calibration.hpp"
#include "transfer/staging/message_buffers.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace gpupeer::transfer {

/// Each part is made on first use. Thread-safe.
class Resources {
 public:
  explicit Resources(const EngineOptions& options);
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  [[nodiscard]] ContextStateRef state_of(CUcontext context);
  /// Makes a context's state and loads its kernels. Returns whether they are loaded.
  bool preload(CUcontext context);
  /// Whether `state_of` has ever found that a context for which it was called has been destroyed or reset.
  [[nodiscard]] bool has_lost_a_context() const { return has_lost_a_context_; }

  /// The context of GPU memory. If it has none, the primary context of its GPU, which is retained until the engine
  /// ends.
  [[nodiscard]] CUcontext context_for(const Region& region);

  [[nodiscard]] PinnedAllocator& pinned_memory() { return *pinned_memory_; }
  [[nodiscard]] MessageBufferPool& message_buffers() { return *message_buffers_; }
  [[nodiscard]] StagingBufferPool& staging_buffers(CUdevice device) { return gpus_.at(device).pool; }
  [[nodiscard]] ThreadPool& threads(CUdevice device);

  /// The largest slots to use for a staged copy of `bytes` from one GPU to another. The first long copy blocks in order
  /// to calibrate. If the buffers are busy at that moment, the default slots are used until `calibrate` is called.
  [[nodiscard]] SlotLayout calibrated_slots(const ContextPair& contexts, std::size_t bytes,
                                            const base::Deadline& deadline = base::Deadline::never());
  [[nodiscard]] bool has_begun_calibration(const ContextPair& contexts);
  /// Finds those slots, unless they are known.
  void calibrate(const ContextPair& contexts, const base::Deadline& deadline = base::Deadline::never());

 private:
  struct PerGpu {
    PerGpu(std::shared_ptr<PinnedAllocator> allocator, CUdevice device) : pool(std::move(allocator), device) {}

    std::mutex mutex;
    driver::Context primary;
    StagingBufferPool pool;
    std::unique_ptr<ThreadPool> threads;
    std::map<CUdevice, std::optional<SlotLayout>> slots_to;  ///< Empty if calibration has begun, but given no result.
  };

  void release_idle_memory_until_closed();

  bool calibrate_;
  std::chrono::milliseconds idle_period_;
  std::shared_ptr<PinnedAllocator> pinned_memory_;
  std::deque<PerGpu> gpus_;
  std::shared_ptr<MessageBufferPool> message_buffers_;
  std::atomic<bool> has_lost_a_context_ = false;

  std::mutex mutex_;  ///< Guards the members below.
  std::map<CUcontext, ContextStateRef> states_;
  CUcontext only_preloaded_ = nullptr;  ///< Nothing but `preload` has asked for its state.
  bool closing_ = false;
  std::condition_variable closing_changed_;
  std::thread idle_thread_;
};

}  // namespace gpupeer::transfer
