// Virtual memory management. The ledger counts the references; this only reports the calls.
#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/handlers.h"
#include "interpose/cuda/location.h"
#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"

namespace vramtap::interpose {

void on_handle_create(Call& call, CUmemGenericAllocationHandle* out, size_t size,
                      const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
  Observation observation(start_observing());
  const bool succeeded = call.run();
  if (observation.recording() == nullptr) {
    return;
  }
  refresh_cuda_pools(observation);
  // The call needs no context, and the memory need not be on the current device, or on any.
  const bool readable =
      properties != nullptr && (succeeded || call.result() == CUDA_ERROR_OUT_OF_MEMORY);
  const std::optional<DeviceOrdinal> device =
      readable ? device_at(properties->location) : std::nullopt;
  observation.publish_outcome(call,
                              {.size = size,
                               .extra = succeeded && out != nullptr ? *out : 0,
                               .kind = Kind::kHandleCreate,
                               .memory = device || !readable ? Memory::kDevice : Memory::kPinned,
                               .device = device ? *device : current_device()});
}

void on_handle_import(Call& call, CUmemGenericAllocationHandle* out, void* /*shared*/,
                      CUmemAllocationHandleType /*type*/) {
  Observation observation(start_observing());
  // The size of imported memory is not known until it is mapped.
  if (call.run() && out != nullptr) {
    observation.describe_and_publish({.extra = *out,
                                      .kind = Kind::kHandleCreate,
                                      .memory = Memory::kImported,
                                      .device = current_device()});
  }
}

void on_handle_retain(Call& call, CUmemGenericAllocationHandle* out, void* address) {
  Observation observation(Recording::current(), Observation::Effect::kUsuallyNone);
  if (call.run() && out != nullptr) {
    observation.describe_and_publish({.address = reinterpret_cast<uintptr_t>(address),
                                      .extra = *out,
                                      .kind = Kind::kHandleRetain});
  }
}

void on_handle_release(Call& call, CUmemGenericAllocationHandle handle) {
  Observation(Recording::current()).release(call, {.extra = handle, .kind = Kind::kHandleRelease});
}

void on_map(Call& call, CUdeviceptr address, size_t size, size_t /*offset*/,
            CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  Observation observation(Recording::current());
  if (call.run()) {
    observation.describe_and_publish(
        {.address = address, .size = size, .extra = handle, .kind = Kind::kMap});
  }
}

void on_unmap(Call& call, CUdeviceptr address, size_t size) {
  Observation(Recording::current())
      .release(call, {.address = address, .size = size, .kind = Kind::kUnmap});
}

}  // namespace vramtap::interpose
