// The table of hooked driver functions, as dlsym and cuGetProcAddress see it.
#pragma once

#include <string_view>

namespace vramtap::interpose {

// The version of the oldest CUDA headers that can build this library. The table lists every form up
// to CUDA 13.5, but a lookup for a version above this one is still checked to give a listed form.
inline constexpr int kHeaderVersion = 13000;

struct EntryPoint;

// Both give null for a function that is not hooked.
const EntryPoint* entry_point_for_symbol(std::string_view symbol);
const EntryPoint* entry_point_for_version(std::string_view name, int version, bool per_thread);

// A function that observes a call and passes it on to `real`.
void* wrap(const EntryPoint& entry, void* real);

void find_driver_functions();
void forget_unloaded_drivers();

int first_version_of(const EntryPoint& entry);

}  // namespace vramtap::interpose
