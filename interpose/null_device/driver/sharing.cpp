#include "interpose/null_device/driver/sharing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"

namespace null_device {
namespace {

// What the opaque bytes of an IPC handle or an exported pool pointer hold.
struct ExportedPointer {
  uint64_t pid;
  uint64_t address;
  uint64_t size;
  int device;
};

// What the file behind an exported handle holds.
struct ExportedHandle {
  uint64_t size;
  int device;
  CUmemAllocationProp properties;
};

template <class Opaque>
CUresult export_pointer(Opaque* out, CUdeviceptr address, AllocationKind kind) {
  const auto entry = find_covering(state().allocations, address);
  if (entry == state().allocations.end() || entry->second.kind != kind) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const ExportedPointer exported{static_cast<uint64_t>(state().pid), entry->first,
                                 entry->second.size, entry->second.device};
  Opaque opaque{};
  std::memcpy(opaque.reserved, &exported, sizeof exported);
  return write_result(out, opaque);
}

template <class Opaque>
ExportedPointer decode(const Opaque& opaque) {
  ExportedPointer exported;
  std::memcpy(&exported, opaque.reserved, sizeof exported);
  return exported;
}

CUresult import_pointer(CUdeviceptr* out, Allocation allocation) {
  if (out == nullptr || allocation.size == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto range = state().addresses.take(allocation.size);
  if (!range) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  allocation.addresses = range;
  state().allocations.emplace(range->start(), std::move(allocation));
  return write_result(out, range->start());
}

}  // namespace

CUresult ipc_get_handle(CUipcMemHandle* out, CUdeviceptr address) {
  return export_pointer(out, address, AllocationKind::kDevice);
}

CUresult ipc_open(CUdeviceptr* out, CUipcMemHandle handle, unsigned /*flags*/) {
  const ExportedPointer exported = decode(handle);
  const std::pair origin(exported.pid, exported.address);
  for (auto& [address, opened] : state().allocations) {
    if (out != nullptr && opened.kind == AllocationKind::kIpc && opened.origin == origin &&
        opened.context == current_context()) {
      ++opened.opens;
      return write_result(out, address);
    }
  }
  return import_pointer(out, {.kind = AllocationKind::kIpc,
                              .size = exported.size,
                              .device = exported.device,
                              .context = current_context(),
                              .origin = origin});
}

CUresult ipc_close(CUdeviceptr address) {
  const auto entry = state().allocations.find(address);
  if (entry == state().allocations.end() || entry->second.kind != AllocationKind::kIpc) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (--entry->second.opens == 0) {
    state().allocations.erase(entry);
  }
  return CUDA_SUCCESS;
}

CUresult pool_export_pointer(CUmemPoolPtrExportData* out, CUdeviceptr address) {
  return export_pointer(out, address, AllocationKind::kPooled);
}

CUresult pool_import_pointer(CUdeviceptr* out, CUmemoryPool handle, CUmemPoolPtrExportData* data) {
  const auto pool = state().pools.find(handle);
  if (!pool || data == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return import_pointer(out, {.kind = AllocationKind::kPooled,
                              .size = decode(*data).size,
                              .device = pool->device,
                              .use = PoolUse(pool, 0)});
}

CUresult physical_export(void* out, CUmemGenericAllocationHandle handle,
                         CUmemAllocationHandleType type, unsigned long long flags) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const auto memory = state().physical.find(handle);
  if (out == nullptr || !memory || (memory->properties.requestedHandleTypes & type) == 0 ||
      flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const ExportedHandle exported{memory->size, memory->device, memory->properties};
  const int fd = memfd_create("null-device-memory", 0);
  if (write(fd, &exported, sizeof exported) != sizeof exported) {
    close(fd);
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  return write_result(static_cast<int*>(out), fd);
}

CUresult physical_import(CUmemGenericAllocationHandle* out, void* descriptor,
                         CUmemAllocationHandleType type) {
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const auto fd = static_cast<int>(reinterpret_cast<intptr_t>(descriptor));
  ExportedHandle exported{};
  if (out == nullptr || pread(fd, &exported, sizeof exported, 0) != sizeof exported) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return write_result(out, state().physical.add(PhysicalMemory{exported.size, exported.device,
                                                               exported.properties}));
}

CUresult external_import(CUexternalMemory* out,
                         const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* description) {
  if (out == nullptr || description == nullptr || description->size == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return write_result(
      out, state().external_memory.add(ExternalMemory{current_context(), description->size}));
}

CUresult external_buffer(CUdeviceptr* out, CUexternalMemory handle,
                         const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
  const auto memory = state().external_memory.find(handle);
  if (!memory) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (buffer == nullptr || buffer->size > memory->size ||
      buffer->offset > memory->size - buffer->size) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return import_pointer(
      out, {AllocationKind::kExternal, buffer->size, current_device(), current_context()});
}

CUresult external_destroy(CUexternalMemory handle) {
  // Its buffers stay until cuMemFree.
  return state().external_memory.erase(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

}  // namespace null_device
