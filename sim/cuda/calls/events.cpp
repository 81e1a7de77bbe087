// This file implements the CUDA calls that create, record and wait for events.

#include "sim/cuda/driver.hpp"

namespace gpupeer::sim {
namespace {

/// Numbers a new recording of an interprocess event, and returns the work that marks that recording as completed.
Work record_shared_event(SharedEvent& shared) {
  return {[&shared, number = ++shared.recorded](double& /*clock*/) {
    std::uint64_t completed = shared.completed;
    while (completed < number && !shared.completed.compare_exchange_weak(completed, number)) continue;
  }};
}

Work wait_for_shared_event(const SharedEvent& shared) {
  return {.start_condition = [&shared, number = shared.recorded.load()] { return shared.completed >= number; }};
}

void record_event(Driver& driver, CUevent event_handle, CUstream stream_handle) {
  const auto stream = driver.stream_of(stream_handle);
  const auto event = driver.events.at(event_handle);
  require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  if (stream->capture) {
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    event->completion = nullptr;
  } else {
    event->completion = driver.submit(stream, event->shared ? record_shared_event(*event->shared) : Work{});
  }
  event->capture = stream->capture;
  event->captured = stream->captured;
}

/// The flags that make an event external are allowed only during a capture.
GraphNode& add_event_node(Stream& stream) {
  require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  return CaptureTracker::record(stream, {});
}

void refuse_host_wait(Driver& driver, const Event& event) {
  require(event.context->error == CUDA_SUCCESS, event.context->error);
  if (event.capture) {
    require(!event.capture->streams.empty());
    event.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT);
  }
  driver.captures.refuse_unsafe_call();
}

bool has_completed(Driver& driver, const Event& event) {
  const bool here = !event.completion || driver.scheduler.query({event.completion});
  return here && (event.shared == nullptr || wait_for_shared_event(*event.shared).start_condition());
}

}  // namespace

SIM_EXPORT(CUresult, cuEventCreate, CUevent* handle, unsigned flags) {
  return run_call(__func__, [&](Driver& driver) {
    Event event{.context = &Driver::current(), .flags = flags};
    require(handle != nullptr && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS));
    if ((flags & CU_EVENT_INTERPROCESS) != 0) {
      require((flags & CU_EVENT_DISABLE_TIMING) != 0);
      event.shared = &driver.state->events[driver.state->events_made++ % driver.state->events.size()];
      event.shared->completed = event.shared->recorded.load();
    }
    *handle = driver.events.add(event);
  });
}

SIM_EXPORT(CUresult, cuEventDestroy_v2, CUevent event) {
  return run_call(__func__, [&](Driver& driver) { driver.events.remove(event); });
}

SIM_EXPORT(CUresult, cuCtxRecordEvent, CUcontext context_handle, CUevent event_handle) {
  return run_call(__func__, [&](Driver& driver) {
    Context& context = driver.context_of(context_handle);
    const auto event = driver.events.at(event_handle);
    require(event->context == &context, CUDA_ERROR_INVALID_HANDLE);
    driver.captures.refuse_wait_for(context);
    const auto is_in_context = [&](const Stream& stream) { return stream.context == &context; };
    event->completion = driver.scheduler.submit(std::make_shared<Stream>(Stream{.context = &context}), {},
                                                driver.scheduler.outstanding(is_in_context));
  });
}

SIM_EXPORT(CUresult, cuEventRecord, CUevent event, CUstream stream) {
  return run_call(__func__, [&](Driver& driver) { record_event(driver, event, stream); });
}

SIM_EXPORT(CUresult, cuEventRecordWithFlags, CUevent event, CUstream stream, unsigned flags) {
  return run_call(__func__, [&](Driver& driver) {
    if (flags == CU_EVENT_RECORD_DEFAULT) {
      record_event(driver, event, stream);
      return;
    }
    add_event_node(*driver.stream_of(stream)).on_queued = [recorded = driver.events.at(event)](auto end) {
      recorded->completion = std::move(end);
    };
  });
}

SIM_EXPORT(CUresult, cuStreamWaitEvent, CUstream stream_handle, CUevent event_handle, unsigned flags) {
  return run_call(__func__, [&](Driver& driver) {
    const auto stream = driver.stream_of(stream_handle);
    const auto event = driver.events.at(event_handle);
    if (flags != CU_EVENT_WAIT_DEFAULT) {
      add_event_node(*stream).awaited = [event] { return event->completion; };
    } else if (event->capture) {
      CaptureTracker::add_dependencies(stream, event->capture, event->captured);
    } else if (event->completion || event->shared) {
      if (stream->capture) stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
      driver.submit(stream, event->shared ? wait_for_shared_event(*event->shared) : Work{},
                    event->completion ? Completions{event->completion} : Completions{});
    }
  });
}

SIM_EXPORT(CUresult, cuEventQuery, CUevent handle) {
  return run_call(__func__, [&](Driver& driver) {
    const auto event = driver.events.at(handle);
    refuse_host_wait(driver, *event);
    return has_completed(driver, *event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

SIM_EXPORT(CUresult, cuEventSynchronize, CUevent handle) {
  return run_call(__func__, [&](Driver& driver) {
    const auto event = driver.events.at(handle);
    refuse_host_wait(driver, *event);
    Completions completions;
    if (event->completion) completions.push_back(event->completion);
    if (event->shared) {
      const auto own = std::make_shared<Stream>(driver.make_stream(*event->context, CU_STREAM_NON_BLOCKING));
      completions.push_back(driver.submit(own, wait_for_shared_event(*event->shared)));
    }
    driver.wait(completions, *event->context);
  });
}

SIM_EXPORT(CUresult, cuEventElapsedTime, float* milliseconds, CUevent start_handle, CUevent stop_handle) {
  return run_call(__func__, [&](Driver& driver) {
    const auto start = driver.events.at(start_handle);
    const auto stop = driver.events.at(stop_handle);
    require(start->completion && stop->completion && start->context == stop->context &&
                ((start->flags | stop->flags) & CU_EVENT_DISABLE_TIMING) == 0,
            CUDA_ERROR_INVALID_HANDLE);
    require(start->context->error == CUDA_SUCCESS, start->context->error);
    require(driver.scheduler.query({start->completion, stop->completion}), CUDA_ERROR_NOT_READY);
    set_output(milliseconds, (stop->completion->time - start->completion->time) * 1e3);
  });
}
SIM_ALIAS(cuEventElapsedTime_v2, cuEventElapsedTime);

}  // namespace gpupeer::sim
