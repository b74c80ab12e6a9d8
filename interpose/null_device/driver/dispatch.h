// What happens around every call: the lock and the common checks.
#pragma once

#include <cuda.h>

#include <string_view>

namespace null_device {

enum class Needs { kNothing, kInit, kContext };

// Holds the driver's lock for as long as it lives.
class DriverCall {
 public:
  DriverCall(std::string_view symbol, Needs needs, const void* caller);
  ~DriverCall();
  DriverCall(const DriverCall&) = delete;
  DriverCall& operator=(const DriverCall&) = delete;

  // If this is not CUDA_SUCCESS, the call must return it and do nothing else.
  CUresult status() const { return status_; }

 private:
  int saved_errno_;
  CUresult status_;
};

}  // namespace null_device
