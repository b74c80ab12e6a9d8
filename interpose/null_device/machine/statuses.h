// The statuses that have a name in the null device.
#pragma once

#include <cuda.h>

namespace null_device {

struct Status {
  CUresult code;
  const char* name;
  const char* text;
};

#define STATUS_ROW(code, text) {code, #code, text}
constexpr Status kStatuses[] = {
    STATUS_ROW(CUDA_SUCCESS, "no error"),
    STATUS_ROW(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS_ROW(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS_ROW(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    STATUS_ROW(CUDA_ERROR_DEINITIALIZED, "driver shutting down"),
    STATUS_ROW(CUDA_ERROR_NO_DEVICE, "no device"),
    STATUS_ROW(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    STATUS_ROW(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    STATUS_ROW(CUDA_ERROR_OPERATING_SYSTEM, "system call failed"),
    STATUS_ROW(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    STATUS_ROW(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    STATUS_ROW(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    STATUS_ROW(CUDA_ERROR_NOT_READY, "device not ready"),
    STATUS_ROW(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    STATUS_ROW(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    STATUS_ROW(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "host memory is already registered"),
    STATUS_ROW(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "host memory is not registered"),
    STATUS_ROW(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    STATUS_ROW(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    STATUS_ROW(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is capturing"),
    STATUS_ROW(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "capture failed after an earlier error"),
    STATUS_ROW(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef STATUS_ROW

inline const Status* find_status(CUresult code) {
  for (const Status& status : kStatuses) {
    if (status.code == code) {
      return &status;
    }
  }
  return nullptr;
}

}  // namespace null_device
