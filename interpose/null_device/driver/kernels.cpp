#include "interpose/null_device/driver/kernels.h"

#include <algorithm>

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/driver/variant.h"
#include "interpose/null_device/machine/attributes.h"

namespace null_device {
namespace {

Context& this_context() { return *state().contexts.find(current_context()); }

}  // namespace

CUresult do_nothing() { return CUDA_SUCCESS; }

CUresult code_load(void** out) {
  static uintptr_t last = uintptr_t{11} << 32;  // after the kinds of handle in State
  return write_result(out, reinterpret_cast<void*>(last += 64));
}

CUresult kernel_attribute(int* out, CUfunction_attribute attribute) {
  const vramtap::Architecture& architecture = settings().card.architecture;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return write_result(out, attribute_of_card(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return write_result(out, attribute_of_card(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK));
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return write_result(out, 32);  // few enough never to limit occupancy
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      // CUB insists on a version that was compiled, and wheels serve 8.9 with the code for 8.6.
      return write_result(out, architecture.major * 10 + std::min(architecture.minor, 6));
    default:
      return write_result(out, 0);
  }
}

CUresult resident_blocks(int* out, CUfunction /*kernel*/, int threads, size_t shared_bytes) {
  const vramtap::Architecture& architecture = settings().card.architecture;
  const size_t by_memory = architecture.shared_kib_per_multiprocessor / (shared_bytes / 1024 + 1);
  const int by_threads = architecture.threads_per_multiprocessor / std::max(threads, 1);
  return write_result(out, std::clamp(std::min(by_threads, static_cast<int>(by_memory)), 1,
                                      architecture.blocks_per_multiprocessor));
}

CUresult resident_clusters(int* out) { return write_result(out, settings().card.multiprocessors); }

CUresult tensor_map_encode(CUtensorMap* out) { return write_result(out, CUtensorMap{}); }

CUresult kernel_launch() {
  return std::exchange(this_context().has_launched, true)
             ? CUDA_SUCCESS
             : add_overhead(settings().first_launch_overhead);
}

// Nothing is ever logged.
CUresult log_listen(CUlogsCallback /*callback*/, void* /*data*/, CUlogsCallbackHandle* out) {
  write_result(out, nullptr);  // `out` is optional.
  return CUDA_SUCCESS;
}

CUresult limit_get(size_t* out, CUlimit limit) {
  return limit < CU_LIMIT_MAX ? write_result(out, this_context().limits.at(limit))
                              : CUDA_ERROR_UNSUPPORTED_LIMIT;
}

// The driver keeps a whole stack for each thread that the card can hold.
CUresult limit_set(CUlimit limit, size_t value) {
  if (limit >= CU_LIMIT_MAX) {
    return CUDA_ERROR_UNSUPPORTED_LIMIT;
  }
  size_t& current = this_context().limits.at(limit);
  if (limit == CU_LIMIT_STACK_SIZE) {
    // The default's stacks are part of the context. A fall wraps around, and so does the sum.
    constexpr size_t kDefault = 1024;
    const size_t change = std::max(value, kDefault) - std::max(current, kDefault);
    if (const CUresult status = add_overhead(change * settings().card.threads())) {
      return status;
    }
  }
  current = value;
  return CUDA_SUCCESS;
}

CUresult add_overhead(size_t bytes) {
  Charge& overhead = this_context().overhead;
  const int device = current_device();
  tell_footprint(device, state().usage_table->own(device).bytes);
  const bool has_room = overhead.resize(overhead.bytes() + bytes);
  tell_footprint(device, state().usage_table->own(device).bytes);
  return has_room ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

}  // namespace null_device
