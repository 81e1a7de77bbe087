#include "driver/streams.hpp"

#include "base/deadline.hpp"
#include "driver/context.hpp"

namespace gpupeer::driver {
namespace {

bool is_ready(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) throw_cuda_error(call, result);
  return result == CUDA_SUCCESS;
}

}  // namespace

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda().stream_is_capturing.attempt(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    base::fail(base::ErrorKind::not_capturable, "the null stream cannot be used while a blocking stream is captured");
  }
  if (result != CUDA_SUCCESS) throw_cuda_error("cuStreamIsCapturing", result);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<std::uint64_t> capture_id(CUstream stream) {
  if (!is_capturing(stream)) return std::nullopt;
  CUstreamCaptureStatus status{};
  cuuint64_t id = 0;
  cuda().stream_get_capture_info(stream, &status, &id);
  return id;
}

bool has_happened(CUevent event) { return is_ready("cuEventQuery", cuda().event_query.attempt(event)); }

bool is_idle(CUstream stream) { return is_ready("cuStreamQuery", cuda().stream_query.attempt(stream)); }

bool all_work_ends_within(std::chrono::milliseconds time) {
  if (!cuda().ctx_record_event.available()) return false;
  const Event end = make_event();
  cuda().ctx_record_event(current_context(), end.get());
  return base::Deadline(time).wait_for([&] { return has_happened(end.get()); });
}

bool BoundStream::is_capturing() const {
  const ContextScope scope(context);
  return driver::is_capturing(stream);
}

void BoundStream::synchronize() const {
  const ContextScope scope(context);
  const RelaxedCapture relaxed;
  cuda().stream_synchronize(stream);
}

void BoundStream::record(CUevent event) const {
  const ContextScope scope(context);
  cuda().event_record(event, stream);
}

Event BoundStream::mark_unless_idle() const {
  const ContextScope scope(context);
  const RelaxedCapture relaxed;
  if (is_idle(stream)) return {};
  Event event = make_event();
  record(event.get());
  return event;
}

void BoundStream::wait_for(CUevent event) const {
  const ContextScope scope(context);
  cuda().stream_wait_event(stream, event, 0);
}

void BoundStream::wait_for(const BoundStream& earlier, CUevent ordering_event) const {
  if (earlier == *this) return;
  earlier.record(ordering_event);
  wait_for(ordering_event);
}

}  // namespace gpupeer::driver
