#include "transfer/staging/buffer_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "driver/context.hpp"

namespace gpupeer::transfer {
namespace {

/// Tells the streams of one context apart. Only drivers from CUDA 12 on can tell a stream from a destroyed one that had
/// the same handle.
std::uint64_t identify(CUstream stream) {
  if (!driver::cuda().stream_get_id.available()) {
    return stream == CU_STREAM_PER_THREAD ? ::pthread_self() : driver::to_address(stream);
  }
  unsigned long long id = 0;
  driver::cuda().stream_get_id(stream, &id);
  return id;
}

bool wait_for(CUstream stream) noexcept { return driver::cuda().stream_synchronize.attempt(stream) == CUDA_SUCCESS; }

}  // namespace

// The public header promises that these and their completion words add up to less than 128 MiB.
StagingBufferPool::StagingBufferPool(std::shared_ptr<PinnedAllocator> allocator, CUdevice device)
    : allocator_(std::move(allocator)),
      device_(device),
      size_classes_{{{32, 128 * base::kib}, {12, largest_table}, {10, 4 * base::mib}, {2, largest_buffer}}} {
  for (SizeClass& size_class : size_classes_) {
    for (std::size_t i = 0; i < size_class.count; ++i) buffers_.push_back({&size_class, i});
  }
}

bool StagingBufferPool::Buffer::is_known_to_be_free() const {
  return !leased && (!user || (completion_word != nullptr && std::atomic_ref(*completion_word).load() == uses));
}

/// Work has finished only when the GPU says so, or when its context has gone.
bool StagingBufferPool::is_free(Buffer& buffer) {
  if (buffer.leased) return false;
  if (!buffer.is_known_to_be_free() && buffer.user->alive() &&
      (buffer.done == nullptr || driver::cuda().event_query.attempt(buffer.done) != CUDA_SUCCESS)) {
    return false;
  }
  buffer.user.reset();
  return true;
}

/// Returns whether the size class has its memory.
bool StagingBufferPool::pin(SizeClass& size_class, const ContextStateRef& context) {
  const auto pin_one = [&](SizeClass& each) {
    if (each.memory ? each.memory->is_usable() : keeps_memory_) return false;
    each.memory.reset();
    const std::size_t words = each.bytes > largest_table ? 2 * base::mib : 0;
    each.memory = allocator_->allocate_reserved(context, each.count * each.bytes + words);
    return each.memory != nullptr;
  };
  // An older driver may make registering wait for a stalled stream, which only a context's first use is allowed to do.
  if (pin_one(size_class) && size_class.memory->registered_by() != nullptr)
    std::ranges::for_each(size_classes_, pin_one);
  return size_class.memory != nullptr;
}

void StagingBufferPool::pin_for_good(const ContextStateRef& context) {
  const std::lock_guard lock(mutex_);
  keeps_memory_ = false;
  for (SizeClass& size_class : size_classes_) pin(size_class, context);
  keeps_memory_ = true;
}

bool StagingBufferPool::depends_on_other_than(CUcontext context) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(size_classes_, [&](const SizeClass& size_class) {
    const ContextState* const owner = size_class.memory ? size_class.memory->registered_by() : nullptr;
    return owner != nullptr && owner->context() != context && owner->alive();
  });
}

bool StagingBufferPool::release_idle() {
  std::vector<PinnedRef> released;  // It is destroyed after the lock.
  const std::lock_guard lock(mutex_);
  for (SizeClass& size_class : size_classes_) {
    const auto is_in_use = [&](Buffer& buffer) {
      return buffer.size_class == &size_class && !buffer.is_known_to_be_free();
    };
    if (std::exchange(size_class.was_idle, true) && !keeps_memory_ && size_class.memory &&
        size_class.memory->can_release_in_background() && std::ranges::none_of(buffers_, is_in_use)) {
      for (Buffer& buffer : buffers_) {
        if (buffer.size_class == &size_class) buffer.user.reset();
      }
      released.push_back(std::move(size_class.memory));
    }
  }
  return !released.empty();
}

BufferLease::BufferLease(const BufferSource& source, EngineStream caller, std::size_t bytes, FirstUse first_use)
    : pool_(source.pool), caller_(std::move(caller)), stream_id_(identify(caller_.stream)) {
  take(source.context, bytes, first_use);
  if (buffer_ == nullptr || !buffer_->user || driver::cuda().stream_get_id.available()) return;
  // The buffer's last stream had the same handle, but may have been another that was destroyed with work still running.
  try {
    caller_.wait_for(buffer_->done);
  } catch (const base::Error&) {
    give_back(buffer_->user, buffer_->done, nullptr);
    throw;
  }
}

void BufferLease::take(const ContextStateRef& pinning_context, std::size_t bytes, FirstUse first_use) {
  const auto is_usable = [&](Buffer& buffer) {
    StagingBufferPool::SizeClass& size_class = *buffer.size_class;
    if (buffer.leased || (first_use == FirstUse::table && size_class.bytes > largest_table)) return false;
    const bool same_stream = buffer.user == caller_.state && buffer.stream_id == stream_id_ &&
                             (buffer.done != nullptr || buffer.completion_word != nullptr);
    const bool ordered_by_stream = first_use == FirstUse::stream && same_stream;
    if (!ordered_by_stream && !StagingBufferPool::is_free(buffer)) return false;
    if (!pool_.pin(size_class, pinning_context)) return false;
    return first_use != FirstUse::table ||
           size_class.memory->device_address() == driver::to_address(size_class.memory->data());
  };
  const std::lock_guard lock(pool_.mutex_);
  std::vector<Buffer>& all = pool_.buffers_;
  const auto large_enough = std::ranges::lower_bound(all, std::min(bytes, largest_buffer), {},
                                                     [](const Buffer& buffer) { return buffer.size_class->bytes; });
  if (const auto larger = std::find_if(large_enough, all.end(), is_usable); larger != all.end()) {
    buffer_ = &*larger;
  } else if (const auto smaller = std::find_if(std::reverse_iterator(large_enough), all.rend(), is_usable);
             smaller != all.rend()) {
    buffer_ = &*smaller;
  } else {
    return;
  }
  buffer_->leased = true;
  buffer_->size_class->was_idle = false;
  memory_ = buffer_->size_class->memory;
}

BufferLease::~BufferLease() {
  if (buffer_ == nullptr) return;
  bool finished = wait_for(caller_.stream);
  for (std::size_t i = 0; i < fork_count_; ++i) finished = wait_for(forks_[i]) && finished;
  give_back(finished ? nullptr : caller_.state, nullptr, nullptr);
}

EngineStream BufferLease::fork(const ContextStateRef& context) {
  EngineStream forked(context, stream_for_fork_ != nullptr ? stream_for_fork_
                                                           : pool_.streams_in(*context)[place_in_pool()].stream.get());
  forks_.at(fork_count_++) = forked.stream;
  forked.wait_for(caller_, events_in(*caller_.state).ordering_event.get());
  return forked;
}

EngineStream BufferLease::stream_in(const ContextStateRef& context) {
  return context == caller_.state ? caller_ : fork(context);
}

void BufferLease::join(const EngineStream& forked) const {
  caller_.wait_for(forked, events_in(*forked.state).ordering_event.get());
}

void BufferLease::give_back(ContextStateRef user, CUevent done, std::uint32_t* completion_word) noexcept {
  const std::lock_guard lock(pool_.mutex_);
  Buffer& buffer = *std::exchange(buffer_, nullptr);
  buffer.leased = false;
  buffer.user = std::move(user);
  buffer.done = done;
  buffer.completion_word = completion_word;
  buffer.stream_id = stream_id_;
}

// An event is cheaper than a word for a short copy, but only a word lets `release_idle` see that the work has finished.
void BufferLease::finish() {
  if (bytes() > largest_table && memory_->can_release_in_background()) {
    auto* const word =
        reinterpret_cast<std::uint32_t*>(memory_->data() + buffer_->size_class->count * bytes()) + buffer_->index;
    // A buffer that is free may be in new memory, whose word could hold anything.
    if (!buffer_->user) std::atomic_ref(*word).store(buffer_->uses);
    driver::cuda().stream_write_value32(caller_.stream, driver::to_address(word), ++buffer_->uses, 0);
    give_back(caller_.state, nullptr, word);
    return;
  }
  CUevent done = events_in(*caller_.state).done.get();
  caller_.record(done);
  give_back(caller_.state, done, nullptr);
}

void BufferLease::wait_and_finish() {
  driver::cuda().stream_synchronize(caller_.stream);
  give_back(nullptr, nullptr, nullptr);
}

}  // namespace gpupeer::transfer
