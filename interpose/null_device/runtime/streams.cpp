// Streams and events. Work is done the moment it is queued, unless the settings say that streams
// stay busy: then an event is unfinished until the program waits for it, its stream or its device.
#include <cuda_runtime_api.h>

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "interpose/null_device/machine/settings.h"
#include "interpose/null_device/runtime/context.h"
#include "interpose/null_device/runtime/graphs.h"
#include "interpose/null_device/runtime/usage.h"

using namespace cudart;

namespace {

struct Queue {
  int device;
  cudaStream_t stream;  // Null is a different stream on each device.

  bool operator==(const Queue&) const = default;
};

std::mutex events_mutex;
// Never destroyed: PyTorch may destroy its events after this library's destructors have run.
auto& unfinished = *new std::map<cudaEvent_t, Queue>;

template <typename Predicate>
void finish_events_if(Predicate matches) {
  const std::lock_guard lock(events_mutex);
  std::erase_if(unfinished, [&](const auto& entry) { return matches(entry.second); });
}

std::optional<cudaStream_t> stream_of(cudaEvent_t event) {
  const std::lock_guard lock(events_mutex);
  const auto found = unfinished.find(event);
  return found != unfinished.end() ? std::optional(found->second.stream) : std::nullopt;
}

void finish_event(cudaEvent_t event) {
  const std::lock_guard lock(events_mutex);
  unfinished.erase(event);
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  *leastPriority = 0;
  *greatestPriority = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned int flags, int priority) {
  return call_in_context(driver().cuStreamCreateWithPriority, pStream, flags, priority);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call_in_context(driver().cuStreamDestroy, stream);
}

cudaError_t cudaStreamGetPriority(cudaStream_t /*hStream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  null_device::on_stream_finished(stream);
  finish_events_if([&](const Queue& queue) { return queue == Queue{current_device(), stream}; });
  return call_in_context(driver().cuStreamSynchronize, stream);
}

cudaError_t cudaDeviceSynchronize() {
  null_device::on_device_finished();
  finish_events_if([](const Queue& queue) { return queue.device == current_device(); });
  return call_in_context(driver().cuCtxSynchronize);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (const std::optional<cudaStream_t> other = stream_of(event)) {
    join_capture(stream, *other);
    null_device::on_stream_waits_for(stream, *other);
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int flags) {
  return call_in_context(driver().cuEventCreate, event, flags);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t /*event*/) {
  *handle = {};
  return cudaSuccess;
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t /*handle*/) {
  return cudaEventCreate(event);
}

// Autotuners repeat a kernel until it has run for some 100 ms, so a long time makes them quick.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *ms = 50;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  finish_event(event);
  return call_in_context(driver().cuEventDestroy, event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  {
    const std::lock_guard lock(events_mutex);
    unfinished[event] = {current_device(), stream};
  }
  return call_in_context(driver().cuEventRecord, event, stream);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                     unsigned int /*flags*/) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return null_device::settings().streams_stay_busy && stream_of(event) ? cudaErrorNotReady
                                                                       : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (const std::optional<cudaStream_t> stream = stream_of(event)) {
    null_device::on_stream_finished(*stream);
  }
  finish_event(event);
  return call_in_context(driver().cuEventSynchronize, event);
}
