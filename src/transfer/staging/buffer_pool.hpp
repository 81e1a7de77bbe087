// The pinned buffers that the engine's own copies pass through, and the lease by which one stream uses one of them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/units.hpp"
#include "transfer/staging/pinned_memory.hpp"

namespace gpupeer::transfer {

inline constexpr std::size_t largest_buffer = 32 * base::mib;
inline constexpr std::size_t largest_table = base::mib;

/// Who will touch a staging buffer first, which decides how finished the earlier work on it must be.
enum class FirstUse {
  stream,  ///< The caller's stream will. A buffer that the same stream is still using will do.
  host,    ///< The CPU will, so all earlier work on the buffer must have finished.
  table,   ///< The CPU will write a table for a kernel. Each table needs a buffer of its own, so it gets no large one.
};

/// The staging buffers of one GPU: a few large ones and many small ones, 120 MiB in all. Thread-safe.
///
/// A buffer stays with a stream until that stream has finished with it, however long it stalls. No copy ever waits for
/// a buffer: it takes a smaller one instead, and runs more slowly.
class StagingBufferPool {
 public:
  StagingBufferPool(std::shared_ptr<PinnedAllocator> allocator, CUdevice device);

  /// The stream and events of every buffer in a context.
  std::vector<StreamAndEvents>& streams_in(ContextState& context) const {
    return context.streams_for_buffers_of(device_, buffers_.size());
  }

  /// Pins every buffer now, and keeps them pinned however long they are idle. `context` is one of this pool's GPU.
  void pin_for_good(const ContextStateRef& context);

  /// Whether the buffers would be unpinned if a context other than this one ended.
  [[nodiscard]] bool depends_on_other_than(CUcontext context);

  /// Releases the memory of each size that has not been used since the call before, if that can be done in the
  /// background. Returns whether there was any. It uses no stream or event, because the application may be destroying
  /// their context at that very moment.
  bool release_idle();

 private:
  friend class BufferLease;

  /// The buffers of one size share a block of memory, which is pinned when one of them is first needed.
  struct SizeClass {
    std::size_t count;
    std::size_t bytes;
    PinnedRef memory;       ///< The buffers. Large ones are followed by a completion word for each.
    bool was_idle = false;  ///< None has been leased since the last `release_idle`.
  };
  struct Buffer {
    SizeClass* size_class;
    std::size_t index;
    bool leased = false;   ///< A thread is putting work on it.
    ContextStateRef user;  ///< The context of the last stream that used it, while that work may be unfinished.
    /// Happens when that work has finished. If an error has left neither this nor the word below, the buffer is
    /// lost for as long as `user` lives.
    CUevent done = nullptr;
    /// In place of `done`, a word of pinned memory that the stream sets to `uses` when the work has finished.
    std::uint32_t* completion_word = nullptr;
    std::uint32_t uses = 0;
    std::uint64_t stream_id = 0;

    [[nodiscard]] bool is_known_to_be_free() const;
  };

  static bool is_free(Buffer& buffer);
  bool pin(SizeClass& size_class, const ContextStateRef& context);

  std::shared_ptr<PinnedAllocator> allocator_;
  CUdevice device_;
  std::mutex mutex_;
  std::array<SizeClass, 4> size_classes_;
  std::vector<Buffer> buffers_;  ///< Smallest first.
  bool keeps_memory_ = false;
};

/// Where a lease gets its buffer: the pool of a GPU, and a context of that GPU to pin memory in.
struct BufferSource {
  StagingBufferPool& pool;
  ContextStateRef context;
};

/// The use of one staging buffer, for work that is ordered on the caller's stream. The caller's context must be
/// current.
class BufferLease {
 public:
  /// Takes the smallest free buffer of at least `bytes`, or else the largest free one, or else none.
  BufferLease(const BufferSource& source, EngineStream caller, std::size_t bytes, FirstUse first_use);
  BufferLease(const BufferLease&) = delete;
  BufferLease& operator=(const BufferLease&) = delete;
  /// If `finish` was not called, waits for whatever work was queued, so that none outlives an error.
  ~BufferLease();

  explicit operator bool() const { return buffer_ != nullptr; }
  [[nodiscard]] std::byte* data() const { return memory_->data() + buffer_->index * bytes(); }
  [[nodiscard]] CUdeviceptr address() const { return driver::to_address(data()); }
  [[nodiscard]] std::size_t bytes() const { return buffer_->size_class->bytes; }
  [[nodiscard]] const EngineStream& caller() const { return caller_; }
  [[nodiscard]] StreamAndEvents& events_in(ContextState& context) const {
    return context.events_for_buffers_of(pool_.device_, pool_.buffers_.size())[place_in_pool()];
  }

  /// The buffer's own stream in a context, made to wait for the work that is now on the caller's stream. It may be
  /// called twice at most.
  [[nodiscard]] EngineStream fork(const ContextStateRef& context);
  /// Makes `fork` take this stream in place of the buffer's own. It must belong to the context that `fork` is given.
  void use_for_fork(CUstream stream) { stream_for_fork_ = stream; }
  /// The caller's stream if it belongs to that context, or else `fork`.
  [[nodiscard]] EngineStream stream_in(const ContextStateRef& context);
  /// Makes the caller's stream wait for the work that is now on a forked one.
  void join(const EngineStream& forked) const;

  /// Returns the buffer, which is free once the caller's stream gets here. All forked work must have been joined.
  void finish();
  /// Waits for the caller's stream, and returns the buffer, which is free at once.
  void wait_and_finish();

 private:
  using Buffer = StagingBufferPool::Buffer;

  [[nodiscard]] std::size_t place_in_pool() const { return buffer_ - pool_.buffers_.data(); }
  void take(const ContextStateRef& pinning_context, std::size_t bytes, FirstUse first_use);
  void give_back(ContextStateRef user, CUevent done, std::uint32_t* completion_word) noexcept;

  StagingBufferPool& pool_;
  EngineStream caller_;
  std::uint64_t stream_id_;
  Buffer* buffer_ = nullptr;
  PinnedRef memory_;
  CUstream stream_for_fork_ = nullptr;
  std::array<CUstream, 2> forks_{};
  std::size_t fork_count_ = 0;
};

}  // namespace gpupeer::transfer
