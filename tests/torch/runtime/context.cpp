#include "context.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

namespace cudart {
namespace {

constexpr int kMaxDevices = 64;

std::mutex mutex;
std::array<CUcontext, kMaxDevices> primary_contexts;
std::atomic<bool> unloading;

thread_local int chosen_device = 0;
thread_local int entered_device = -1;

// This frees all device memory in the driver while PyTorch still holds its blocks, as the real
// runtime's teardown does. A trace's closing figures have to be those from before it.
void release_contexts() {
  const std::lock_guard lock(mutex);
  unloading = true;
  for (int device = 0; device < kMaxDevices; ++device) {
    if (primary_contexts[device] != nullptr) {
      driver().cuDevicePrimaryCtxRelease(device);
    }
  }
}

}  // namespace

int current_device() { return chosen_device; }

CUresult enter_context() {
  if (unloading) {
    return CUDA_ERROR_DEINITIALIZED;
  }
  if (entered_device == chosen_device) {
    return CUDA_SUCCESS;
  }
  const std::lock_guard lock(mutex);
  CUcontext& context = primary_contexts[chosen_device];
  if (context == nullptr) {
    const CUresult retained = driver().cuDevicePrimaryCtxRetain(&context, chosen_device);
    if (retained != CUDA_SUCCESS) {
      return retained;
    }
    [[maybe_unused]] static const int registered = std::atexit(release_contexts);
  }
  entered_device = chosen_device;
  return driver().cuCtxSetCurrent(context);
}

}  // namespace cudart

using namespace cudart;

cudaError_t cudaGetDevice(int* device) {
  *device = chosen_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  int count = 0;
  driver().cuDeviceGetCount(&count);
  if (device < 0 || device >= count || device >= kMaxDevices) {
    return finish(CUDA_ERROR_INVALID_DEVICE);
  }
  chosen_device = device;
  // Since CUDA 12 this call itself needs the context, and PyTorch counts on that before it calls
  // the driver directly.
  return finish(enter_context());
}
