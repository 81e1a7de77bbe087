#include "channel/copies/mappings.hpp"

#include <algorithm>
#include <utility>

#include "base/threads.hpp"
#include "driver/context.hpp"
#include "driver/default_stream.hpp"
#include "driver/streams.hpp"

namespace gpupeer::channel {
namespace {

/// Non-blocking streams are not seen. cuCtxRecordEvent would see them, but would spoil any graph capture.
bool seems_idle(CUcontext context) noexcept {
  try {
    return driver::is_default_stream_idle(context);
  } catch (const base::Error&) {
    return true;  // A context that has failed or gone runs nothing more.
  }
}

}  // namespace

Uuid ExportCache::gpu_of(const transfer::Region& region) {
  if (!region.on_gpu()) return {};
  const auto known = uuids_.find(region.device);
  return (known != uuids_.end() ? known : uuids_.emplace(region.device, Uuid::of(region.device)).first)->second;
}

BufferHandle ExportCache::describe(const Operation& operation, CUipcMemHandle& ipc_handle) {
  const transfer::Region& region = operation.region;
  if (region.kind != transfer::MemoryKind::device) return {gpu_of(region)};
  auto entry = entries_.find(region.allocation);
  if (entry == entries_.end()) {
    const driver::ContextScope scope(operation.context);
    CUipcMemHandle handle{};
    if (driver::cuda().ipc_get_mem_handle.attempt(&handle, region.begin) != CUDA_SUCCESS) return {gpu_of(region)};
    entry = entries_.emplace(region.allocation, Entry{region.begin, gpu_of(region), handle}).first;
    new_bytes_ += region.end - region.begin;
  }
  ipc_handle = entry->second.handle;
  return {entry->second.gpu, region.allocation, operation.address - region.begin};
}

std::vector<std::uint64_t> ExportCache::take_freed(std::size_t most) {
  new_bytes_ = 0;
  std::vector<std::uint64_t> freed;
  for (const auto& [allocation, entry] : entries_) {
    if (freed.size() < most && !transfer::still_allocated(entry.base, allocation)) freed.push_back(allocation);
  }
  for (const std::uint64_t allocation : freed) entries_.erase(allocation);
  return freed;
}

Unmapper::~Unmapper() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Unmapper::close(CUcontext context, CUdeviceptr base) {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) {
    waiting_since_ = last_change_ = Clock::now();
    is_awaited_ = false;
  }
  waiting_.emplace_back(context, base);
  changed_.notify_all();
}

void Unmapper::start() {
  if (!thread_.joinable()) thread_ = base::start_thread("gpupeer-unmap", [this] { run(); });
}

bool Unmapper::wait_briefly_for_closes() {
  constexpr std::chrono::milliseconds idle_close_time(100);
  std::unique_lock lock(mutex_);
  if (!waiting_.empty() && !std::exchange(is_awaited_, true)) {
    last_change_ = Clock::now();
    changed_.notify_all();
  }
  while (!waiting_.empty() && Clock::now() < last_change_ + idle_close_time)
    changed_.wait_until(lock, last_change_ + idle_close_time);
  return waiting_.empty();
}

/// Even the first query follows a pause. The last close may have held up a thread that is about to queue work, and the
/// query should see that work.
void Unmapper::wait_for_idle_gpu(std::unique_lock<std::mutex>& lock, CUcontext context) {
  using namespace std::chrono_literals;
  for (auto pause = 200us; Clock::now() - waiting_since_ < patience_; pause = std::min(2 * pause, 20'000us)) {
    if (changed_.wait_for(lock, pause, [&] { return stopping_ || is_awaited_; })) return;
    lock.unlock();
    const bool is_idle = seems_idle(context);
    lock.lock();
    if (is_idle) return;
  }
}

void Unmapper::run() {
  const driver::RelaxedCapture relaxed;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const auto [context, base] = waiting_.front();
    wait_for_idle_gpu(lock, context);
    lock.unlock();
    driver::release_in(context, driver::cuda().ipc_close_mem_handle, base);
    lock.lock();
    waiting_.pop_front();
    last_change_ = Clock::now();
    changed_.notify_all();
  }
}

MappingCache::Ref MappingCache::open(CUcontext context, const BufferHandle& memory, const CUipcMemHandle& ipc_handle,
                                     std::size_t bytes) {
  auto found = open_.find({memory.allocation, context});
  if (found == open_.end()) {
    if (open_.size() >= max_mappings) {
      open_.erase(std::ranges::min_element(open_, {}, [](const auto& entry) { return entry.second->last_use; }));
    }
    unmapper_.start();
    // Mapping no more until then bounds the freed memory that this process holds on to.
    if (!unmapper_.wait_briefly_for_closes())
      base::fail(base::ErrorKind::driver, "work on the GPU is holding up an unmapping");
    const driver::ContextScope scope(context);
    CUdeviceptr base = 0;
    driver::cuda().ipc_open_mem_handle(&base, ipc_handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    auto mapping = std::make_shared<Mapping>(Mapping{decltype(Mapping::base)(base, {&unmapper_, context}), memory.gpu});
    CUdeviceptr begin = 0;
    driver::cuda().mem_get_address_range(&begin, &mapping->bytes, base);
    mapping->bytes -= base - begin;
    found = open_.emplace(std::pair(memory.allocation, context), std::move(mapping)).first;
  }
  Mapping& mapping = *found->second;
  if (memory.offset > mapping.bytes || bytes > mapping.bytes - memory.offset)
    fail_protocol("a buffer outside its allocation");
  mapping.last_use = ++uses_;
  return found->second;
}

void MappingCache::forget(std::uint64_t allocation) {
  std::erase_if(open_, [=](const auto& entry) { return entry.first.first == allocation; });
}

}  // namespace gpupeer::channel
