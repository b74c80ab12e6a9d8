// The statuses that have a name in the simulated driver and in the shell's output.
#pragma once

#include <cuda.h>

namespace sim {

struct Status {
  CUresult code;
  const char* name;
  const char* text;
};

#define SIM_STATUS(code, text) {code, #code, text}
constexpr Status kStatuses[] = {
    SIM_STATUS(CUDA_SUCCESS, "no error"),
    SIM_STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    SIM_STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    SIM_STATUS(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    SIM_STATUS(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    SIM_STATUS(CUDA_ERROR_NO_DEVICE, "no device"),
    SIM_STATUS(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    SIM_STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    SIM_STATUS(CUDA_ERROR_OPERATING_SYSTEM, "system call failed"),
    SIM_STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    SIM_STATUS(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    SIM_STATUS(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    SIM_STATUS(CUDA_ERROR_NOT_READY, "device not ready"),
    SIM_STATUS(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    SIM_STATUS(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    SIM_STATUS(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "host memory is already registered"),
    SIM_STATUS(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "host memory is not registered"),
    SIM_STATUS(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    SIM_STATUS(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    SIM_STATUS(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is capturing"),
    SIM_STATUS(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "capture failed after an earlier error"),
    SIM_STATUS(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef SIM_STATUS

inline const Status* find_status(CUresult code) {
  for (const Status& status : kStatuses) {
    if (status.code == code) {
      return &status;
    }
  }
  return nullptr;
}

}  // namespace sim
