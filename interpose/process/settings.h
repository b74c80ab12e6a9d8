// What the library learns once, when it is loaded.
#pragma once

#include <cstdint>
#include <string_view>

#include "proto/ring/text.h"

namespace vramtap::interpose {

enum class Stacks : uint8_t { kAll, kPython, kNone };

struct Settings {
  Stacks stacks = Stacks::kAll;
  bool stacks_misspelt = false;
  bool walks_always = false;  // no stack is taken from memory, so that the shortcut can be checked
  uint64_t limit = 0;         // 0 is none
  const char* limit_error = nullptr;
  bool spills = false;
  bool spill_misspelt = false;
  bool is_under_valgrind = false;
  int pid = 0;
  uint64_t start_ns = 0;
  // Absolute, so that the job may change its directory.
  Path run_folder;
  Path private_folder;  // holds the collector and libunwind
};

// Reads the environment, and sets VRAMTAP_OUT so that all descendants share one run folder. A
// library that is initialised before this one may use CUDA, so the first caller does the work.
const Settings& settings();

}  // namespace vramtap::interpose
