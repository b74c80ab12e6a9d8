// What the library does around each row of entry_points.def.
#pragma once

#include <cuda.h>

#include "interpose/cuda/call.h"

namespace vramtap::interpose {

// For functions that are hooked only so that a policy can alter them.
void on_query(Call& call, auto... /*arguments*/) { call.run(); }

// lookup.cpp
void on_lookup(Call& call, const char* name, void** out, int version, cuuint64_t flags);
void on_lookup(Call& call, const char* name, void** out, int version, cuuint64_t flags,
               CUdriverProcAddressQueryResult* status);

// contexts.cpp
void on_primary_retain(Call& call, CUcontext* out, CUdevice device);
void on_primary_release(Call& call, CUdevice device);
void on_primary_reset(Call& call, CUdevice device);
void on_context_create(Call& call, CUcontext* out, unsigned flags, CUdevice device);
void on_context_create(Call& call, CUcontext* out, CUexecAffinityParam* affinity, int count,
                       unsigned flags, CUdevice device);
void on_context_create(Call& call, CUcontext* out, CUctxCreateParams* parameters, unsigned flags,
                       CUdevice device);
void on_context_destroy(Call& call, CUcontext context);

// allocations.cpp
void on_memory_info(Call& call, size_t* free, size_t* total);
void on_alloc(Call& call, CUdeviceptr* out, size_t size);
void on_alloc_pitch(Call& call, CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                    unsigned element_size);
void on_alloc_managed(Call& call, CUdeviceptr* out, size_t size, unsigned flags);
void on_alloc_host(Call& call, void** out, size_t size, unsigned flags = 0);
void on_host_register(Call& call, void* address, size_t size, unsigned flags);
void on_free(Call& call, CUdeviceptr address);
void on_free_object(Call& call, void* address_or_handle);
void on_ipc_open(Call& call, CUdeviceptr* out, const CUipcMemHandle& handle, unsigned flags);
void on_external_buffer(Call& call, CUdeviceptr* out, CUexternalMemory memory,
                        const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer);
void on_pool_import(Call& call, CUdeviceptr* out, CUmemoryPool pool, CUmemPoolPtrExportData* data);

// arrays.cpp
void on_array_create(Call& call, CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape);
void on_array_create(Call& call, CUarray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape);
void on_mipmap_create(Call& call, CUmipmappedArray* out, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                      unsigned levels);

// virtual_memory.cpp
void on_handle_create(Call& call, CUmemGenericAllocationHandle* out, size_t size,
                      const CUmemAllocationProp* properties, unsigned long long flags);
void on_handle_import(Call& call, CUmemGenericAllocationHandle* out, void* shared,
                      CUmemAllocationHandleType type);
void on_handle_retain(Call& call, CUmemGenericAllocationHandle* out, void* address);
void on_handle_release(Call& call, CUmemGenericAllocationHandle handle);
void on_map(Call& call, CUdeviceptr address, size_t size, size_t offset,
            CUmemGenericAllocationHandle handle, unsigned long long flags);
void on_unmap(Call& call, CUdeviceptr address, size_t size);

// stream_ordered.cpp
void on_alloc_async(Call& call, CUdeviceptr* out, size_t size, CUstream stream);
void on_alloc_from_pool(Call& call, CUdeviceptr* out, size_t size, CUmemoryPool pool,
                        CUstream stream);
void on_free_async(Call& call, CUdeviceptr address, CUstream stream);
void on_pool_trim(Call& call, CUmemoryPool pool, size_t keep);
void on_pool_destroy(Call& call, CUmemoryPool pool);
void on_synchronize(Call& call, const void* what = nullptr);

// graphs.cpp
void on_alloc_node(Call& call, CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies,
                   size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* node);
void on_any_node(Call& call, CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies,
                 size_t count, CUgraphNodeParams* node);
void on_any_node(Call& call, CUgraphNode* out, CUgraph graph, const CUgraphNode* dependencies,
                 const CUgraphEdgeData* edges, size_t count, CUgraphNodeParams* node);
void on_capture_end(Call& call, CUstream stream, CUgraph* graph);
void on_graph_change(Call& call, CUgraphExec graph, CUstream stream = nullptr);
void on_graph_change(Call& call, CUdevice device);
void on_graph_launch(Call& call, CUgraphExec graph, CUstream stream);

}  // namespace vramtap::interpose
