// The programs and libraries that have appeared in a stack.
#pragma once

#include <elf.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "interpose/process/recording.h"

namespace vramtap::interpose {

inline constexpr uint32_t kMaxModules = 4096;

struct Module {
  std::atomic<bool> loaded;
  uint32_t id;  // from 1; never given to another module
  uintptr_t start;
  uintptr_t end;
  uintptr_t bias;  // what the loader added to the file's addresses
  uint64_t fingerprint;
  std::span<const Elf64_Phdr> segments;
  const char* path;
  std::string_view name;
  bool is_ours;
};

// Indexed by id. Null if there is no memory.
const Module* module_table();

// Returns the module with code at `address`, and publishes it to the ring if it is new. The result
// is null for generated code, and nothing if it cannot be determined right now. This makes system
// calls, so cache the result.
std::optional<const Module*> find_module(Recording& recording, uintptr_t address);

void forget_unloaded_modules();

}  // namespace vramtap::interpose
