#include "driver/default_stream.hpp"

#include <utility>

#include "base/threads.hpp"
#include "driver/context.hpp"

namespace gpupeer::driver {
namespace {

struct RetiredStreams {
  std::mutex mutex;
  DefaultStream* first = nullptr;
};

RetiredStreams& retired_streams() {
  static auto* const retired = new RetiredStreams;  // Never destroyed, since a context may go while the program exits.
  return *retired;
}

/// The context must be current.
bool can_use_default_stream() {
  CUstreamCaptureStatus status{};
  const CUresult result = cuda().stream_is_capturing.attempt(nullptr, &status);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    throw_cuda_error("cuStreamIsCapturing", result);
  return result == CUDA_SUCCESS;
}

}  // namespace

DefaultStream::Lease DefaultStream::lease_for(CUcontext context, std::function<bool()> is_alive) {
  RetiredStreams& retired = retired_streams();
  const std::lock_guard retired_lock(retired.mutex);
  DefaultStream* const stream =
      retired.first != nullptr ? std::exchange(retired.first, retired.first->next_retired_) : new DefaultStream;
  const std::lock_guard lock(stream->mutex_);
  stream->context_ = context;
  stream->is_alive_ = std::move(is_alive);
  return Lease(stream);
}

void DefaultStream::Retire::operator()(DefaultStream* stream) const noexcept {
  {
    const std::lock_guard lock(stream->mutex_);
    if (!std::exchange(stream->is_alive_, nullptr)()) {
      // The events went with the context, and their handles may now name something else.
      for (Event& event : stream->waiting_) event.disown();
      for (Event& event : stream->spare_) event.disown();
    }
    stream->passed_ += stream->waiting_.size();
    stream->waiting_.clear();
    stream->spare_.clear();
  }
  RetiredStreams& retired = retired_streams();
  const std::lock_guard lock(retired.mutex);
  stream->next_retired_ = std::exchange(retired.first, stream);
}

bool DefaultStream::poll(std::uint64_t number) {
  if (passed_ >= number) return true;
  const RelaxedCapture relaxed;
  std::size_t count = waiting_.size();
  if (is_alive_() && !has_happened(waiting_.back().get())) {
    count = number - passed_;
    if (count == waiting_.size() || !has_happened(waiting_[count - 1].get())) return false;
  }
  passed_ += count;
  for (; count > 0; --count, waiting_.pop_front()) spare_.push_back(std::move(waiting_.front()));
  return true;
}

bool DefaultStream::is_newest_mark_worth_asking() {
  constexpr std::chrono::microseconds longest_gap_in_series(10);
  constexpr unsigned asked_at_first = 2;
  constexpr unsigned asked_every = 128;
  constexpr unsigned all_timed_at_first = 32;
  constexpr unsigned timed_every = 8;

  // Reading the clock takes a tenth as long as the mark does, so a long series is timed only now and then.
  const bool is_long_series = ++in_a_row_ > all_timed_at_first;
  if (is_long_series && in_a_row_ % timed_every != 0) return false;
  const auto now = base::Clock::now();
  if (now - std::exchange(last_timed_, now) > longest_gap_in_series * (is_long_series ? timed_every : 1)) in_a_row_ = 1;
  return in_a_row_ <= asked_at_first || in_a_row_ % asked_every == 0;
}

StreamMark::StreamMark(DefaultStream& stream) {
  constexpr std::size_t most_unasked = 1024;

  const ContextScope scope(stream.context_);
  if (!can_use_default_stream()) return;
  std::unique_lock lock(stream.mutex_);
  // Nobody asks about the mark of a receive that is cancelled, and its event must not be kept for ever.
  if (stream.waiting_.size() >= most_unasked) stream.poll(stream.passed_ + 1);
  if (stream.spare_.empty()) {
    lock.unlock();  // Another thread's call may be holding up the driver.
    const RelaxedCapture relaxed;
    Event event = make_event();
    lock.lock();
    stream.spare_.push_back(std::move(event));
  }
  cuda().event_record(stream.spare_.back().get(), nullptr);
  stream.waiting_.push_back(std::move(stream.spare_.back()));
  stream.spare_.pop_back();
  number_ = stream.passed_ + stream.waiting_.size();
  is_better_asked_later_ = !stream.is_newest_mark_worth_asking();
  stream_ = &stream;
}

bool StreamMark::is_passed() const {
  if (is_known_to_be_passed()) return true;
  const std::lock_guard lock(stream_->mutex_);
  return stream_->poll(number_);
}

bool is_default_stream_idle(CUcontext context) {
  const ContextScope scope(context);
  const RelaxedCapture relaxed;
  return !can_use_default_stream() || is_idle(nullptr);
}

void wait_for_default_stream(CUcontext context) {
  const ContextScope scope(context);
  if (can_use_default_stream()) BoundStream{context, nullptr}.synchronize();
}

bool may_wait_for_gpu(CUcontext context) { return !base::is_background_thread() && is_default_stream_idle(context); }

}  // namespace gpupeer::driver
