// --spill: mapped pinned host memory in place of device memory. Managed memory would be simpler,
// but a job that oversubscribes it can hang the machine.
#pragma once

#include <cuda.h>

#include <optional>

#include "proto/ring/event.h"

namespace vramtap::interpose::policy {

void find_spill_functions();

// Whether the request would leave the driver too little to load its kernels.
bool would_starve_driver(DeviceOrdinal device, uint64_t bytes);

// Each is false if --spill is off or the host has no room.
bool spill(CUdeviceptr* out, size_t size);
bool spill(CUmemGenericAllocationHandle* out, size_t size, const CUmemAllocationProp& properties);

// False if `address` is not spilled memory. It waits for the work on `stream`, if one is given.
bool free_spilled(CUdeviceptr address, CUresult& result, std::optional<CUstream> stream = {});
// Call this for a handle that is released, and for an address that the driver has given out again.
void forget_spilled(uint64_t address_or_handle);

// Warns, once, that a request failed whose kind of memory cannot be spilled.
void warn_cannot_spill();

// Whether this thread's last request was spilled. The call clears the flag.
bool take_last_was_spilled();

}  // namespace vramtap::interpose::policy
