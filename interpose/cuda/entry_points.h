// The table of hooked driver functions, as dlsym and cuGetProcAddress see it.
#pragma once

#include <string_view>

namespace vramtap::interpose {

// The table lists every form of its functions up to this CUDA version.
inline constexpr int kNewestKnownVersion = 13000;

struct EntryPoint;

// Both give null for a function that is not hooked.
const EntryPoint* entry_point_for_symbol(std::string_view symbol);
const EntryPoint* entry_point_for_version(std::string_view name, int version, bool per_thread);

// A function that observes a call and passes it on to `real`.
void* wrap(const EntryPoint& entry, void* real);

void find_driver_functions();
void forget_unloaded_drivers();

}  // namespace vramtap::interpose
