// Memory that belongs to a context: plain, pitched, managed, pinned and imported.
#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/graphs.h"
#include "interpose/cuda/handlers.h"
#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"
#include "interpose/uses/handlers.h"

namespace vramtap::interpose {
namespace {

uint64_t result_of(const CUdeviceptr* out, bool succeeded) {
  return succeeded && out != nullptr ? *out : 0;
}

void observe_import(Call& call, const CUdeviceptr* out) {
  observe_allocation(call, [&](bool succeeded) {
    const uint64_t address = result_of(out, succeeded);
    return Event{.address = address,
                 .size = address != 0 ? size_of_allocation(address) : 0,
                 .memory = Memory::kImported};
  });
}

}  // namespace

void on_alloc(Call& call, CUdeviceptr* out, size_t size) {
  observe_allocation(call, [&](bool succeeded) {
    return Event{.address = result_of(out, succeeded), .size = size};
  });
}

void on_alloc_pitch(Call& call, CUdeviceptr* out, size_t* pitch, size_t width, size_t height,
                    unsigned /*element_size*/) {
  observe_allocation(call, [&](bool succeeded) {
    const size_t row = succeeded && pitch != nullptr ? *pitch : width;
    return Event{.address = result_of(out, succeeded), .size = row * height};
  });
}

void on_alloc_managed(Call& call, CUdeviceptr* out, size_t size, unsigned /*flags*/) {
  observe_allocation(call, [&](bool succeeded) {
    return Event{.address = result_of(out, succeeded), .size = size, .memory = Memory::kManaged};
  });
}

void on_alloc_host(Call& call, void** out, size_t size, unsigned /*flags*/) {
  observe_allocation(call, [&](bool succeeded) {
    const void* address = succeeded && out != nullptr ? *out : nullptr;
    return Event{
        .address = reinterpret_cast<uintptr_t>(address), .size = size, .memory = Memory::kPinned};
  });
}

void on_host_register(Call& call, void* address, size_t size, unsigned flags) {
  note_registered_memory(flags);
  observe_allocation(call, [&](bool /*succeeded*/) {
    return Event{
        .address = reinterpret_cast<uintptr_t>(address), .size = size, .memory = Memory::kPinned};
  });
}

void on_ipc_open(Call& call, CUdeviceptr* out, const CUipcMemHandle& /*handle*/,
                 unsigned /*flags*/) {
  observe_import(call, out);
}

void on_pool_import(Call& call, CUdeviceptr* out, CUmemoryPool /*pool*/,
                    CUmemPoolPtrExportData* /*data*/) {
  observe_import(call, out);
}

void on_external_buffer(Call& call, CUdeviceptr* out, CUexternalMemory /*memory*/,
                        const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* buffer) {
  observe_allocation(call, [&](bool succeeded) {
    return Event{.address = result_of(out, succeeded),
                 .size = succeeded && buffer != nullptr ? buffer->size : 0,
                 .memory = Memory::kImported};
  });
}

void on_free(Call& call, CUdeviceptr address) {
  // Freeing null is how programs ask the runtime for a context.
  Observation observation(address != 0 ? Recording::current() : nullptr);
  observation.release(call, {.address = address, .kind = Kind::kFree});
  // The address may have come from a pool or a graph.
  refresh_cuda_pools(observation);
  refresh_graph_memory(observation);
}

void on_free_object(Call& call, void* address_or_handle) {
  on_free(call, reinterpret_cast<uintptr_t>(address_or_handle));
}

// The query is recorded because the job may size its memory by the answer.
void on_memory_info(Call& call, size_t* free, size_t* /*total*/) {
  if (call.run() && free != nullptr && Recording::current() != nullptr) {
    Observation(Recording::current(), Observation::Effect::kUsuallyNone)
        .describe_and_publish(
            {.size = *free, .kind = Kind::kCardQuery, .device = current_device()});
  }
}

}  // namespace vramtap::interpose
