// The runtime and the driver give the same numbers to all errors that can arise here.
#include "interpose/null_device/runtime/errors.h"

#include <utility>

#include "interpose/null_device/runtime/driver.h"

namespace cudart {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

cudaError_t finish(CUresult result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess) {
    last_error = error;
  }
  return error;
}

}  // namespace cudart

using namespace cudart;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorName(cudaError_t error) {
  const char* name = nullptr;
  driver().cuGetErrorName(static_cast<CUresult>(error), &name);
  return name != nullptr ? name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  driver().cuGetErrorString(static_cast<CUresult>(error), &text);
  return text != nullptr ? text : "unrecognized error code";
}
