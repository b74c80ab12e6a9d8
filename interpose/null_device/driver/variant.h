// What a driver that is built from these sources must add. A dry run defines these in
// dry/driver.cpp, and the tests' simulated driver in its own way.
#pragma once

#include <cuda.h>

#include <string_view>

namespace null_device {

// Runs before each entry point, under the driver's lock. Unless it succeeds, the call returns this.
CUresult screen_call(std::string_view symbol, const void* caller);

// Called just before and just after the overhead of a device changes.
void tell_footprint(int device, uint64_t bytes);

// For cuGetProcAddress. `listed` is what entry_points.def has for the name, or null.
void* choose_entry_point(const char* name, int version, void* listed);

}  // namespace null_device
