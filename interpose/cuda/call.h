#pragma once

#include <cuda.h>

#include <cerrno>

namespace vramtap::interpose {

// One call that the job has made. A handler runs it exactly once and cannot change its arguments,
// its result or errno. Only the code in policy/ may change a call.
class Call {
 public:
  template <class Forward>
  Call(Forward& forward, void* function, bool per_thread_stream)
      : forward_(&forward),
        run_([](void* callable) { return (*static_cast<Forward*>(callable))(); }),
        function_(function),
        per_thread_stream_(per_thread_stream) {}

  // Calls the driver. True on success.
  bool run() {
    errno = errno_;
    result_ = run_(forward_);
    errno_ = errno;
    return result_ == CUDA_SUCCESS;
  }

  [[nodiscard]] CUresult result() const { return result_; }
  [[nodiscard]] void* function() const { return function_; }

  // Returns a handle that names the same stream in every entry point, with or without _ptsz.
  [[nodiscard]] CUstream explicit_stream(CUstream stream) const {
    return stream == nullptr && per_thread_stream_ ? CU_STREAM_PER_THREAD : stream;
  }

  [[nodiscard]] CUresult finish() const {
    errno = errno_;
    return result_;
  }

 private:
  void* forward_;
  CUresult (*run_)(void*);
  void* function_;
  bool per_thread_stream_;
  int errno_ = errno;
  CUresult result_ = CUDA_ERROR_UNKNOWN;
};

}  // namespace vramtap::interpose
