#include "interpose/null_device/driver/device_memory.h"

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

CUresult allocate(AllocationKind kind, CUdeviceptr* out, uint64_t size) {
  if (out == nullptr || size == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  // Managed pages move to the device only when a kernel touches them, and none ever runs.
  Charge charge(kind == AllocationKind::kManaged ? kHost : current_device());
  const auto range = state().addresses.take(size);
  if (!range || !charge.resize(size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  state().allocations.emplace(
      range->start(),
      Allocation{kind, size, current_device(), current_context(), range, std::move(charge)});
  return write_result(out, range->start());
}

}  // namespace

CUresult memory_info(size_t* free, size_t* total) {
  // Either may be null.
  write_result(free, free_bytes(current_device()));
  write_result(total, settings().card.bytes);
  return CUDA_SUCCESS;
}

CUresult memory_alloc(CUdeviceptr* out, size_t size) {
  return allocate(AllocationKind::kDevice, out, size);
}

CUresult memory_alloc_pitch(CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                            unsigned element_size) {
  if (pitch == nullptr || (element_size != 4 && element_size != 8 && element_size != 16)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const uint64_t row = round_up(width, 512);
  uint64_t size = 0;
  if (__builtin_mul_overflow(row, height, &size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const CUresult status = allocate(AllocationKind::kDevice, out, size);
  return status == CUDA_SUCCESS ? write_result(pitch, row) : status;
}

CUresult memory_alloc_managed(CUdeviceptr* out, size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return allocate(AllocationKind::kManaged, out, size);
}

CUresult memory_free(CUdeviceptr address) {
  if (address == 0) {
    return CUDA_SUCCESS;
  }
  const auto entry = state().allocations.find(address);
  if (entry == state().allocations.end()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const AllocationKind kind = entry->second.kind;
  if (kind == AllocationKind::kPinned || kind == AllocationKind::kRegistered ||
      kind == AllocationKind::kIpc) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  state().allocations.erase(entry);
  return CUDA_SUCCESS;
}

CUresult memory_alloc_32bit(unsigned* /*out*/, unsigned /*size*/) {
  return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult memory_free_32bit(unsigned /*address*/) { return CUDA_ERROR_INVALID_CONTEXT; }

}  // namespace null_device
