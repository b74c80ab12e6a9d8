#include "interpose/null_device/runtime/context.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "interpose/null_device/facts.h"
#include "interpose/null_device/machine/settings.h"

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

// Kernels are loaded as they are first used, and the null device cannot tell what each takes.
void note_context_estimate() {
  const null_device::Settings& machine = null_device::settings();
  const uint64_t for_card = machine.card.is_measured ? 0 : machine.context_overhead / 2;
  null_device::note_estimate("CUDA's context and kernels", null_device::DryScope::kOverhead,
                             96 * null_device::kMiB + for_card, 128 * null_device::kMiB + for_card);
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
    driver().cuCtxSetCurrent(context);
    driver().add_overhead(0);  // so that the first footprint is told
    note_context_estimate();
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
