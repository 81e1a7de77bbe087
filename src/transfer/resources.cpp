#include "transfer/resources.hpp"

#include <system_error>

#include "base/exit_delay.hpp"
#include "base/threads.hpp"
#include "transfer/staging/pageable.hpp"

namespace gpupeer::transfer {

Resources::Resources(const EngineOptions& options)
    : calibrate_(options.calibrate),
      idle_period_(options.idle_period),
      pinned_memory_(std::make_shared<PinnedAllocator>(options.pinned_budget.value_or(default_pinned_budget()))),
      message_buffers_(std::make_shared<MessageBufferPool>(pinned_memory_)) {
  for (CUdevice device = 0; device < driver::device_count(); ++device) gpus_.emplace_back(pinned_memory_, device);
}

Resources::~Resources() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  closing_changed_.notify_all();
  if (idle_thread_.joinable()) idle_thread_.join();
}

ContextStateRef Resources::state_of(CUcontext context) {
  std::unique_lock lock(mutex_);
  if (const auto found = states_.find(context); found != states_.end() && found->second->alive()) {
    if (context == only_preloaded_) only_preloaded_ = nullptr;
    return found->second;
  }
  std::erase_if(states_, [&](const auto& entry) {
    if (entry.second->alive()) return false;
    if (entry.first == only_preloaded_) {
      only_preloaded_ = nullptr;
    } else {
      has_lost_a_context_ = true;
    }
    return true;
  });
  // Making a state can wait for a stalled stream. So can destroying ours, if another thread has made one first.
  lock.unlock();
  const driver::RelaxedCapture relaxed;
  const auto made = std::make_shared<ContextState>(context);
  pinned_memory_->open_to(made->device());
  const std::lock_guard adding(mutex_);
  try {
    if (!idle_thread_.joinable())
      idle_thread_ = base::start_thread("gpupeer-idle", [this] { release_idle_memory_until_closed(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): without the thread, idle memory is kept.
  }
  return states_.try_emplace(context, made).first->second;
}

bool Resources::preload(CUcontext context) {
  std::unique_lock lock(mutex_);
  const bool is_new = !states_.contains(context);
  lock.unlock();
  const bool is_loaded = state_of(context)->kernel(CopyKernel::standby) != nullptr;
  lock.lock();
  if (is_new) only_preloaded_ = context;
  return is_loaded;
}

/// Memory is released once it has gone unused for a whole period. The period doubles whenever memory has to be pinned
/// again, so that a program which copies at long intervals does not keep paying for that.
void Resources::release_idle_memory_until_closed() try {
  static std::once_flag registered;
  std::optional<std::uint64_t> pinned_at_release;
  for (auto period = idle_period_;;) {
    {
      const base::ExitDelay driver_stays_loaded(registered);
      const driver::RelaxedCapture relaxed;
      if (pinned_at_release && *pinned_at_release != pinned_memory_->blocks_pinned()) {
        period = std::min(2 * period, 32 * idle_period_);
        pinned_at_release.reset();
      }
      pinned_memory_->forget_refusal();
      bool released = message_buffers_->release_idle();
      for (PerGpu& gpu : gpus_) released = gpu.pool.release_idle() || released;
      if (released) pinned_at_release = pinned_memory_->blocks_pinned();
    }
    std::unique_lock lock(mutex_);
    if (closing_changed_.wait_for(lock, period, [&] { return closing_; })) return;
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the process is exiting.
}

CUcontext Resources::context_for(const Region& region) {
  if (region.context != nullptr) return region.context;
  const CUdevice device = region.device;
  PerGpu& gpu = gpus_.at(device);
  const std::lock_guard lock(gpu.mutex);
  unsigned flags = 0;
  int active = 0;
  if (gpu.primary) driver::cuda().device_primary_ctx_get_state(device, &flags, &active);
  // A reset leaves the context inactive until somebody retains it again.
  if (active == 0) gpu.primary = driver::retain_primary_context(device);
  return gpu.primary.get();
}

ThreadPool& Resources::threads(CUdevice device) {
  PerGpu& gpu = gpus_.at(device);
  const std::lock_guard lock(gpu.mutex);
  if (!gpu.threads) gpu.threads = std::make_unique<ThreadPool>(most_copy_threads);
  return *gpu.threads;
}

SlotLayout Resources::calibrated_slots(const ContextPair& contexts, std::size_t bytes, const base::Deadline& deadline) {
  if (!calibrate_ || bytes <= uncalibrated_limit) return default_slots;
  PerGpu& gpu = gpus_.at(contexts.src->device());
  std::unique_lock lock(gpu.mutex);
  // While one thread calibrates, the others get the default instead of waiting.
  const auto [entry, first] = gpu.slots_to.try_emplace(contexts.dst->device());
  if (first) {
    lock.unlock();
    calibrate(contexts, deadline);
    lock.lock();
  }
  return entry->second.value_or(default_slots);
}

bool Resources::has_begun_calibration(const ContextPair& contexts) {
  PerGpu& gpu = gpus_.at(contexts.src->device());
  const std::lock_guard lock(gpu.mutex);
  return gpu.slots_to.contains(contexts.dst->device());
}

void Resources::calibrate(const ContextPair& contexts, const base::Deadline& deadline) {
  PerGpu& gpu = gpus_.at(contexts.src->device());
  std::unique_lock lock(gpu.mutex);
  std::optional<SlotLayout>& known = gpu.slots_to[contexts.dst->device()];
  if (known || !calibrate_) return;
  lock.unlock();
  const std::optional<SlotLayout> found = calibrate_slots(contexts, gpu.pool, deadline);
  lock.lock();
  if (found) known = found;
}

}  // namespace gpupeer::transfer
