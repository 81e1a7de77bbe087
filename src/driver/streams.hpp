// Asks about CUDA streams and events, and orders the work of one stream after that of another.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "driver/handles.hpp"

namespace gpupeer::driver {

/// Whether the handle names a stream of whichever context is current, rather than one particular stream.
[[nodiscard]] inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Throws a `not_capturable` error for the null stream while using it would spoil another stream's capture.
[[nodiscard]] bool is_capturing(CUstream stream);

/// A number for the capture that a stream is part of, which no other capture has. It fails as `is_capturing` does.
[[nodiscard]] std::optional<std::uint64_t> capture_id(CUstream stream);

[[nodiscard]] bool has_happened(CUevent event);
[[nodiscard]] bool is_idle(CUstream stream);
/// Whether the work that is now on all streams of the current context ends within that time. False if the driver is too
/// old to tell, which it is before CUDA 12.5. It spoils any graph capture in the context.
[[nodiscard]] bool all_work_ends_within(std::chrono::milliseconds time);

/// A stream together with its context, which makes a default stream's handle mean one stream. Its functions may be
/// called with any context current.
struct BoundStream {
  CUcontext context = nullptr;
  CUstream stream = nullptr;

  bool operator==(const BoundStream&) const = default;

  [[nodiscard]] bool is_capturing() const;
  /// Waits for the stream's work, without spoiling a graph capture on some other stream.
  void synchronize() const;

  /// The event must have been made in this stream's context.
  void record(CUevent event) const;
  /// An event that happens after the work now on the stream, or none if there is none. It must not be being captured.
  [[nodiscard]] Event mark_unless_idle() const;
  /// Makes later work on this stream wait for an event of any context.
  void wait_for(CUevent event) const;
  /// Makes later work on this stream wait for the work that is now on `earlier`. `ordering_event` is an event of that
  /// one's context, and may be used again at once.
  void wait_for(const BoundStream& earlier, CUevent ordering_event) const;
};

/// For a scope, lets this thread synchronise and allocate without spoiling a graph capture on some other stream.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda().thread_exchange_stream_capture_mode.attempt(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuda_in_use().thread_exchange_stream_capture_mode.attempt(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace gpupeer::driver
