#include "interpose/null_device/driver/streams.h"

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/kernels.h"
#include "interpose/null_device/driver/pools.h"

namespace null_device {
namespace {

// Waiting for a capturing stream is an error, and ruins its capture.
bool interrupts_capture(Stream& stream) {
  stream.capture_failed = stream.capture.has_value();
  return stream.capture_failed;
}

CUresult check_event(CUevent event) {
  return state().events.find(event) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace

FoundStream find_stream(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    Stream* stream = state().streams.find(handle).get();
    return {stream, stream != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE};
  }
  CUcontext context = current_context();
  if (const CUresult status = check_context(context); status != CUDA_SUCCESS) {
    return {nullptr, status};
  }
  const pthread_t thread = handle == CU_STREAM_PER_THREAD ? pthread_self() : pthread_t{};
  const auto entry = state().default_streams.try_emplace({context, thread}, Stream{context}).first;
  return {&entry->second, CUDA_SUCCESS};
}

CUresult synchronize_streams_of(CUcontext context) {
  bool interrupted = false;
  const auto wait_for = [&](Stream& stream) {
    interrupted |= stream.context == context && interrupts_capture(stream);
  };
  state().streams.for_each(wait_for);
  for (auto& [key, stream] : state().default_streams) {
    wait_for(stream);
  }
  if (interrupted) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  trim_pools_to_thresholds();
  return CUDA_SUCCESS;
}

CUresult stream_create(CUstream* out, unsigned flags) {
  if (out == nullptr || flags > CU_STREAM_NON_BLOCKING) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const CUresult status = add_overhead(settings().stream_overhead);
  return status == CUDA_SUCCESS ? write_result(out, state().streams.add(Stream{current_context()}))
                                : status;
}

CUresult stream_create_with_priority(CUstream* out, unsigned flags, int /*priority*/) {
  return stream_create(out, flags);
}

CUresult stream_destroy(CUstream handle) {
  return state().streams.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult stream_query(CUstream handle) {
  const auto [stream, status] = find_stream(handle);
  return stream != nullptr && interrupts_capture(*stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                          : status;
}

CUresult stream_synchronize(CUstream handle) {
  const CUresult status = stream_query(handle);
  if (status == CUDA_SUCCESS) {
    trim_pools_to_thresholds();
  }
  return status;
}

CUresult stream_wait_event(CUstream handle, CUevent event, unsigned /*flags*/) {
  return event_record(event, handle);
}

CUresult stream_context(CUstream handle, CUcontext* out) {
  const auto [stream, status] = find_stream(handle);
  return stream != nullptr ? write_result(out, stream->context) : status;
}

CUresult stream_context_v2(CUstream handle, CUcontext* out, CUgreenCtx* green) {
  write_result(green, nullptr);  // `green` is optional.
  return stream_context(handle, out);
}

CUresult stream_is_capturing(CUstream handle, CUstreamCaptureStatus* out) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  if (stream->capture_failed) {
    return write_result(out, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  }
  return write_result(
      out, stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult stream_begin_capture(CUstream handle, CUstreamCaptureMode /*mode*/) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  if (stream->capture) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }
  stream->capture = Graph{state().contexts.find(stream->context)->device};
  return CUDA_SUCCESS;
}

CUresult stream_end_capture(CUstream handle, CUgraph* out) {
  const auto [stream, status] = find_stream(handle);
  if (stream == nullptr) {
    return status;
  }
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!stream->capture) {
    return CUDA_ERROR_ILLEGAL_STATE;
  }
  const bool failed = std::exchange(stream->capture_failed, false);
  *out = failed ? nullptr : state().graphs.add(std::move(*stream->capture));
  stream->capture.reset();
  return failed ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult event_create(CUevent* out, unsigned /*flags*/) {
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return write_result(out, state().events.add(Event{current_context()}));
}

CUresult event_record(CUevent event, CUstream handle) {
  const auto [stream, status] = find_stream(handle);
  return stream != nullptr ? check_event(event) : status;
}

CUresult event_query(CUevent event) { return check_event(event); }

CUresult event_synchronize(CUevent event) {
  const CUresult status = check_event(event);
  if (status == CUDA_SUCCESS) {
    trim_pools_to_thresholds();
  }
  return status;
}

CUresult event_destroy(CUevent event) {
  return state().events.erase(event) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace null_device
