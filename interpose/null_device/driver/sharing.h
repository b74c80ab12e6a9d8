// Memory that another process or API owns. Importing it costs the importer nothing.
// Unlike the real driver, this one lets a process import what it exported itself.
#pragma once

#include <cuda.h>

namespace null_device {

CUresult ipc_get_handle(CUipcMemHandle* out, CUdeviceptr address);
CUresult ipc_open(CUdeviceptr* out, CUipcMemHandle handle, unsigned flags);
CUresult ipc_close(CUdeviceptr address);
CUresult pool_export_pointer(CUmemPoolPtrExportData* out, CUdeviceptr address);
CUresult pool_import_pointer(CUdeviceptr* out, CUmemoryPool handle, CUmemPoolPtrExportData* data);
CUresult physical_export(void* out, CUmemGenericAllocationHandle handle,
                         CUmemAllocationHandleType type, unsigned long long flags);
CUresult physical_import(CUmemGenericAllocationHandle* out, void* descriptor,
                         CUmemAllocationHandleType type);
CUresult external_import(CUexternalMemory* out,
                         const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* description);
CUresult external_buffer(CUdeviceptr* out, CUexternalMemory handle,
                         const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer);
CUresult external_destroy(CUexternalMemory handle);

}  // namespace null_device
