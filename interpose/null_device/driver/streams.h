// Streams, their capture, and events. All work is done the moment it is queued.
#pragma once

#include <cuda.h>

#include "interpose/null_device/driver/state.h"

namespace null_device {

struct FoundStream {
  Stream* stream;
  CUresult status;  // Says why, when `stream` is null.
};

FoundStream find_stream(CUstream handle);
CUresult synchronize_streams_of(CUcontext context);

// Entry points.
CUresult stream_create(CUstream* out, unsigned flags);
CUresult stream_create_with_priority(CUstream* out, unsigned flags, int priority);
CUresult stream_destroy(CUstream handle);
CUresult stream_query(CUstream handle);
CUresult stream_synchronize(CUstream handle);
CUresult stream_wait_event(CUstream handle, CUevent event, unsigned flags);
CUresult stream_context(CUstream handle, CUcontext* out);
CUresult stream_context_v2(CUstream handle, CUcontext* out, CUgreenCtx* green);
CUresult stream_is_capturing(CUstream handle, CUstreamCaptureStatus* out);
CUresult stream_begin_capture(CUstream handle, CUstreamCaptureMode mode);
CUresult stream_end_capture(CUstream handle, CUgraph* out);
CUresult event_create(CUevent* out, unsigned flags);
CUresult event_record(CUevent event, CUstream handle);
CUresult event_query(CUevent event);
CUresult event_synchronize(CUevent event);
CUresult event_destroy(CUevent event);

}  // namespace null_device
