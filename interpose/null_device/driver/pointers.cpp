#include "interpose/null_device/driver/pointers.h"

#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

struct PointerAttributes {
  uint64_t start = 0;
  uint64_t size = 0;
  int device = CU_DEVICE_INVALID;
  unsigned memory_type = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
  bool managed = false;
};

PointerAttributes located(uint64_t start, uint64_t size, int device) {
  return {start, size, std::max(device, 0),
          device == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE};
}

// The size is 0 for an unknown address.
PointerAttributes look_up(uint64_t address) {
  State& all = state();
  if (const auto entry = find_covering(all.mappings, address); entry != all.mappings.end()) {
    return located(entry->first, entry->second.size,
                   all.physical.find(entry->second.handle)->device);
  }
  const auto entry = find_covering(all.allocations, address);
  if (entry == all.allocations.end()) {
    return {};
  }
  const Allocation& allocation = entry->second;
  PointerAttributes facts = located(entry->first, allocation.size, allocation.device);
  if (allocation.kind == AllocationKind::kPinned ||
      allocation.kind == AllocationKind::kRegistered) {
    facts.memory_type = CU_MEMORYTYPE_HOST;
  }
  facts.context = allocation.context;
  facts.pool = allocation.use.handle();
  facts.managed = allocation.kind == AllocationKind::kManaged || allocation.use.is_managed();
  if (facts.managed) {
    facts.memory_type = CU_MEMORYTYPE_DEVICE;
  }
  return facts;
}

CUresult tell(void* out, CUpointer_attribute attribute, CUdeviceptr address,
              const PointerAttributes& facts) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return write_result(static_cast<CUcontext*>(out), facts.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return write_result(static_cast<unsigned*>(out), facts.memory_type);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return write_result(static_cast<CUdeviceptr*>(out), facts.size != 0 ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return write_result(static_cast<unsigned*>(out), facts.managed ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return write_result(static_cast<int*>(out), facts.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return write_result(static_cast<CUdeviceptr*>(out), facts.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return write_result(static_cast<size_t*>(out), facts.size);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return write_result(static_cast<CUmemoryPool*>(out), facts.pool);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

CUresult pointer_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const PointerAttributes facts = look_up(address);
  return facts.size != 0 ? tell(out, attribute, address, facts) : CUDA_ERROR_INVALID_VALUE;
}

CUresult pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** out,
                            CUdeviceptr address) {
  if (count == 0 || attributes == nullptr || out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  // Here an unknown address is no error: it gets the defaults.
  const PointerAttributes facts = look_up(address);
  CUresult status = CUDA_SUCCESS;
  for (unsigned i = 0; i < count && status == CUDA_SUCCESS; ++i) {
    status = tell(out[i], attributes[i], address, facts);
  }
  return status;
}

CUresult address_range(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  const PointerAttributes facts = look_up(address);
  if (facts.size == 0) {
    return CUDA_ERROR_NOT_FOUND;
  }
  // Either may be null.
  write_result(start, facts.start);
  write_result(size, facts.size);
  return CUDA_SUCCESS;
}

}  // namespace null_device
