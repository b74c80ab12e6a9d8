#include "interpose/null_device/driver/virtual_memory.h"

#include <bit>

#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

constexpr uint64_t kGranularity = 2 * kMiB;

bool whole_pages(uint64_t size) { return size != 0 && size % kGranularity == 0; }

void free_if_unused(CUmemGenericAllocationHandle handle) {
  const auto memory = state().physical.find(handle);
  if (memory->references == 0 && memory->mappings == 0) {
    state().physical.erase(handle);
  }
}

// Whether whole mappings, one after another, make up exactly this range.
bool exactly_mapped(uint64_t start, uint64_t size) {
  uint64_t covered = 0;
  while (covered < size) {
    const auto mapping = state().mappings.find(start + covered);
    if (mapping == state().mappings.end()) {
      return false;
    }
    covered += mapping->second.size;
  }
  return size != 0 && covered == size;
}

}  // namespace

CUresult address_reserve(CUdeviceptr* out, size_t size, size_t alignment, CUdeviceptr /*hint*/,
                         unsigned long long flags) {
  if (out == nullptr || !whole_pages(size) || std::popcount(alignment) > 1 || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto range = state().addresses.take(size, std::max(alignment, kGranularity));
  if (!range) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  state().reservations[range->start()] = {size, range};
  return write_result(out, range->start());
}

CUresult address_free(CUdeviceptr start, size_t size) {
  const auto reservation = state().reservations.find(start);
  if (reservation == state().reservations.end() || reservation->second.size != size ||
      overlaps(state().mappings, start, size)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  state().reservations.erase(reservation);
  return CUDA_SUCCESS;
}

CUresult allocation_granularity(size_t* out, const CUmemAllocationProp* properties,
                                CUmemAllocationGranularity_flags /*option*/) {
  return properties != nullptr ? write_result(out, kGranularity) : CUDA_ERROR_INVALID_VALUE;
}

CUresult physical_create(CUmemGenericAllocationHandle* out, size_t size,
                         const CUmemAllocationProp* properties, unsigned long long flags) {
  if (out == nullptr || !whole_pages(size) || properties == nullptr ||
      properties->type != CU_MEM_ALLOCATION_TYPE_PINNED || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::optional<int> device = device_of(properties->location);
  if (!device) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  PhysicalMemory memory{size, *device, *properties, Charge(*device)};
  if (!memory.charge.resize(size)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return write_result(out, state().physical.add(std::move(memory)));
}

CUresult physical_release(CUmemGenericAllocationHandle handle) {
  const auto memory = state().physical.find(handle);
  if (!memory || memory->references == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  --memory->references;
  free_if_unused(handle);
  return CUDA_SUCCESS;
}

CUresult physical_retain(CUmemGenericAllocationHandle* out, void* address) {
  const auto mapping = find_covering(state().mappings, reinterpret_cast<uint64_t>(address));
  if (out == nullptr || mapping == state().mappings.end()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  ++state().physical.find(mapping->second.handle)->references;
  return write_result(out, mapping->second.handle);
}

CUresult physical_properties(CUmemAllocationProp* out, CUmemGenericAllocationHandle handle) {
  const auto memory = state().physical.find(handle);
  return memory ? write_result(out, memory->properties) : CUDA_ERROR_INVALID_VALUE;
}

CUresult map(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags) {
  const auto memory = state().physical.find(handle);
  if (!memory || memory->references == 0 || size > memory->size || offset != 0 || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto reservation = find_covering(state().reservations, start);
  const bool reserved = reservation != state().reservations.end() &&
                        start + size <= reservation->first + reservation->second.size;
  if (!reserved || !whole_pages(start) || !whole_pages(size) ||
      overlaps(state().mappings, start, size)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  state().mappings[start] = {size, handle};
  ++memory->mappings;
  return CUDA_SUCCESS;
}

CUresult unmap(CUdeviceptr start, size_t size) {
  if (!exactly_mapped(start, size)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (uint64_t address = start; address < start + size;) {
    const Mapping mapping = state().mappings.extract(address).mapped();
    --state().physical.find(mapping.handle)->mappings;
    free_if_unused(mapping.handle);
    address += mapping.size;
  }
  return CUDA_SUCCESS;
}

CUresult set_access(CUdeviceptr start, size_t size, const CUmemAccessDesc* access, size_t count) {
  const bool valid = access != nullptr && count != 0 && exactly_mapped(start, size);
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace null_device
