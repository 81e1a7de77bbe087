// Follows the progress of a context's default stream, for callers that must come after the work that is on it now.
//
// Once a context has run a kernel, each query that finds work finished reads from the GPU, which takes over a
// microsecond. Recording an event takes a fifth of that. So each caller records one, and one query answers for many.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/deadline.hpp"
#include "driver/streams.hpp"

namespace gpupeer::driver {

/// The events of one context's default stream. Thread-safe.
///
/// It is never destroyed, but serves another context once its own has gone. So a mark can point to it without keeping
/// a count of owners, which would add a twentieth to the time of a short message.
class DefaultStream {
 public:
  /// Ends the service for a context. Every mark made so far then counts as passed.
  struct Retire {
    void operator()(DefaultStream* stream) const noexcept;
  };
  using Lease = base::Owner<DefaultStream*, Retire>;

  /// Marks also count as passed once `is_alive` says that the context has been destroyed or reset.
  [[nodiscard]] static Lease lease_for(CUcontext context, std::function<bool()> is_alive);

 private:
  friend class StreamMark;

  DefaultStream() = default;

  /// Whether the stream has passed the mark with this number. Needs the mutex.
  bool poll(std::uint64_t number);
  /// Call it once for each new mark. Needs the mutex.
  bool is_newest_mark_worth_asking();

  std::atomic<CUcontext> context_ = nullptr;
  std::function<bool()> is_alive_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> passed_ = 0;  ///< Marks are numbered from 1, and the stream has passed this many.
  std::deque<Event> waiting_;              ///< The events of the marks after those.
  std::vector<Event> spare_;
  base::Clock::time_point last_timed_;
  unsigned in_a_row_ = 0;  ///< How many marks have been made in quick succession.
  DefaultStream* next_retired_ = nullptr;
};

/// A point in a default stream.
class StreamMark {
 public:
  /// A point with no work before it.
  StreamMark() = default;
  /// The end of the work that is on the stream now. While a blocking stream is being captured, any use of the default
  /// stream would spoil that capture, so there is none then.
  explicit StreamMark(DefaultStream& stream);

  /// Asks the driver, unless the answer is known.
  [[nodiscard]] bool is_passed() const;
  [[nodiscard]] bool is_known_to_be_passed() const { return stream_ == nullptr || stream_->passed_ >= number_; }
  /// Whether this cannot be passed before the other is.
  [[nodiscard]] bool follows(const StreamMark& other) const {
    return stream_ != nullptr && stream_ == other.stream_ && number_ >= other.number_;
  }

  /// True for most marks of a long series. A caller that can go on without the answer should then not ask yet, since
  /// the answer for a later mark will soon include it.
  [[nodiscard]] bool is_better_asked_later() const { return is_better_asked_later_; }

 private:
  DefaultStream* stream_ = nullptr;
  std::uint64_t number_ = 0;
  bool is_better_asked_later_ = false;
};

/// Whether the work that a StreamMark would follow has finished. This is quicker than making a mark and asking it.
[[nodiscard]] bool is_default_stream_idle(CUcontext context);
/// Waits for that work.
void wait_for_default_stream(CUcontext context);

/// Whether this is a good time to make a stream or to load a kernel. Either can wait for all work on the GPU, and the
/// program's work may be waiting for a message. So the default stream must be idle, and the caller must be one of the
/// program's own threads. Unless the program has others that use CUDA, no more work can then be queued meanwhile. While
/// a blocking stream is being captured, the default stream cannot be asked, and counts as idle.
[[nodiscard]] bool may_wait_for_gpu(CUcontext context);

}  // namespace gpupeer::driver
