#include "interpose/null_device/driver/host_memory.h"

#include <sys/mman.h>

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

CUresult release(AllocationKind kind, void* pointer, CUresult if_unknown) {
  const auto entry = state().allocations.find(reinterpret_cast<uint64_t>(pointer));
  if (entry == state().allocations.end() || entry->second.kind != kind) {
    return if_unknown;
  }
  state().allocations.erase(entry);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult host_alloc(void** out, size_t size) {
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (size == 0) {
    return write_result(out, nullptr);
  }
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const std::shared_ptr<void> owner(pages, [size](void* start) { munmap(start, size); });
  state().allocations.emplace(
      reinterpret_cast<uint64_t>(pages),
      Allocation{AllocationKind::kPinned, size, current_device(), current_context(), owner});
  return write_result(out, pages);
}

CUresult host_alloc_with_flags(void** out, size_t size, unsigned flags) {
  constexpr unsigned kKnown =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  return (flags & ~kKnown) == 0 ? host_alloc(out, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult host_free(void* pointer) {
  return pointer == nullptr ? CUDA_SUCCESS
                            : release(AllocationKind::kPinned, pointer, CUDA_ERROR_INVALID_VALUE);
}

CUresult host_register(void* pointer, size_t size, unsigned /*flags*/) {
  if (pointer == nullptr || size == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto address = reinterpret_cast<uint64_t>(pointer);
  if (overlaps(state().allocations, address, size)) {
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  state().allocations.emplace(
      address, Allocation{AllocationKind::kRegistered, size, current_device(), current_context()});
  return CUDA_SUCCESS;
}

CUresult host_unregister(void* pointer) {
  return pointer == nullptr
             ? CUDA_ERROR_INVALID_VALUE
             : release(AllocationKind::kRegistered, pointer, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult host_device_pointer(CUdeviceptr* out, void* pointer, unsigned flags) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  const auto entry = find_covering(state().allocations, address);
  if (flags != 0 || entry == state().allocations.end()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const AllocationKind kind = entry->second.kind;
  const bool on_host = kind == AllocationKind::kPinned || kind == AllocationKind::kRegistered;
  return on_host ? write_result(out, address) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace null_device
