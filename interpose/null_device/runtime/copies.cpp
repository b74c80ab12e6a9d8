#include "interpose/null_device/runtime/copies.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <vector>

#include "interpose/null_device/facts.h"
#include "interpose/null_device/runtime/context.h"
#include "interpose/null_device/runtime/usage.h"

namespace null_device {
namespace {

// Larger copies are mostly weights. If one is a tensor of indices, its operator keeps the values.
constexpr size_t kMostBytesCopiedIn = size_t{1} << 20;

void read_back(void* destination, const void* source, size_t bytes) {
  copy_values_out(destination, source, bytes);
  if (quality_of(source, bytes) == Quality::kExact) {
    return;
  }
  if (!dictated_count || (bytes != sizeof(int32_t) && bytes != sizeof(int64_t))) {
    note({.kind = DryFactKind::kGuessedValue});
    return;
  }
  std::memcpy(destination, &dictated_count->count, bytes);
  if (dictated_count->quality == Quality::kPlausible) {
    note({.kind = DryFactKind::kGuessedSize});
  } else if (dictated_count->quality == Quality::kMadeUp) {
    static const uint64_t certain_peak = current_usage().allocated_peak;
    note({.kind = DryFactKind::kLargestSize, .number = certain_peak});
  }
}

cudaError_t copy(void* destination, const void* source, size_t bytes) {
  const bool to_device = is_device_address(destination);
  const bool from_device = is_device_address(source);
  if (to_device && from_device) {
    copy_values(destination, source, bytes);
  } else if (from_device) {
    read_back(destination, source, bytes);
  } else if (!to_device) {
    std::memmove(destination, source, bytes);
  } else if (bytes <= kMostBytesCopiedIn) {
    write_values(destination, source, bytes, Quality::kExact);
  } else {
    forget_values(destination, bytes);
  }
  return cudart::finish(cudart::enter_context());
}

// A kernel usually adds to what has been cleared, so the result is not known.
cudaError_t fill(void* destination, int value, size_t bytes) {
  if (is_device_address(destination)) {
    forget_values(destination, bytes);
  } else {
    std::memset(destination, value, bytes);
  }
  return cudart::finish(cudart::enter_context());
}

}  // namespace
}  // namespace null_device

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/) {
  return null_device::copy(dst, src, count);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  return null_device::copy(dst, src, count);
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int /*dstDevice*/, const void* src, int /*srcDevice*/,
                                size_t count, cudaStream_t /*stream*/) {
  return null_device::copy(dst, src, count);
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind /*kind*/,
                              cudaStream_t /*stream*/) {
  if (null_device::is_device_address(dst) && height != 0) {
    null_device::doubt_values(dst, (height - 1) * dpitch + width);
    return cudaSuccess;
  }
  for (size_t row = 0; row < height; ++row) {
    null_device::copy(static_cast<char*>(dst) + row * dpitch,
                      static_cast<const char*>(src) + row * spitch, width);
  }
  return cudaSuccess;
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return null_device::fill(devPtr, value, count);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t /*stream*/) {
  return null_device::fill(devPtr, value, count);
}
