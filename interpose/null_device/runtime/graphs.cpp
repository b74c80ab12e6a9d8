#include "interpose/null_device/runtime/graphs.h"

#include <map>
#include <mutex>

#include "interpose/null_device/runtime/context.h"

using namespace cudart;

namespace {

std::mutex captures_mutex;
auto& captures = *new std::map<cudaStream_t, unsigned long long>;  // never destroyed
unsigned long long last_capture = 0;

// 0 if the stream is in none.
unsigned long long capture_of(cudaStream_t stream) {
  const std::lock_guard lock(captures_mutex);
  const auto found = captures.find(stream);
  return found != captures.end() ? found->second : 0;
}

template <class Value>
void set_if_wanted(Value* out, std::type_identity_t<Value> value) {
  if (out != nullptr) {
    *out = value;
  }
}

}  // namespace

bool cudart::is_capturing_anywhere() {
  const std::lock_guard lock(captures_mutex);
  return !captures.empty();
}

void cudart::join_capture(cudaStream_t waiter, cudaStream_t other) {
  if (const unsigned long long capture = capture_of(other)) {
    const std::lock_guard lock(captures_mutex);
    captures[waiter] = capture;
  }
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const cudaError_t error = call_in_context(driver().cuStreamBeginCapture, stream,
                                            static_cast<CUstreamCaptureMode>(mode));
  if (error == cudaSuccess) {
    const std::lock_guard lock(captures_mutex);
    captures[stream] = ++last_capture;
  }
  return error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  const unsigned long long capture = capture_of(stream);
  {
    const std::lock_guard lock(captures_mutex);
    std::erase_if(captures, [&](const auto& entry) { return entry.second == capture; });
  }
  return call_in_context(driver().cuStreamEndCapture, stream, pGraph);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** dependencies_out,
                                     const cudaGraphEdgeData** edgeData_out,
                                     size_t* numDependencies_out) {
  const unsigned long long capture = capture_of(stream);
  *captureStatus_out = capture != 0 ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  set_if_wanted(id_out, capture);
  set_if_wanted(graph_out, reinterpret_cast<cudaGraph_t>(capture));
  set_if_wanted(dependencies_out, nullptr);
  set_if_wanted(edgeData_out, nullptr);
  set_if_wanted(numDependencies_out, 0);
  return finish(enter_context());
}

// CUDA 12's form.
extern "C" cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream,
                                                   cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* graph,
                                                   const cudaGraphNode_t** dependencies,
                                                   size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, dependencies, nullptr, count);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return cudaStreamGetCaptureInfo(stream, pCaptureStatus);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  thread_local cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
  std::swap(current, *mode);
  return cudaSuccess;
}

// PyTorch warns of a graph with no node.
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* numNodes) {
  if (*numNodes != 0) {
    set_if_wanted(nodes, reinterpret_cast<cudaGraphNode_t>(graph));
  }
  *numNodes = 1;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return call_in_context(driver().cuGraphInstantiateWithFlags, pGraphExec, graph, flags);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(pGraphExec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return call_in_context(driver().cuGraphLaunch, graphExec, stream);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return call_in_context(driver().cuGraphExecDestroy, graphExec);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call_in_context(driver().cuGraphDestroy, graph);
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attr,
                                           void* value) {
  const auto attribute = static_cast<CUgraphMem_attribute>(attr);
  return finish(driver().cuDeviceGetGraphMemAttribute(device, attribute, value));
}

cudaError_t cudaDeviceSetGraphMemAttribute(int /*device*/, cudaGraphMemAttributeType /*attr*/,
                                           void* /*value*/) {
  return cudaSuccess;
}
