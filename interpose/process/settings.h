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
  bool walks_always = false;  // never use a cached stack; tests compare the two ways
  uint64_t limit = 0;         // 0 is none
  const char* limit_error = nullptr;
  bool spills = false;
  bool spill_misspelt = false;
  bool finds_retainers = true;
  bool retainers_misspelt = false;
  bool watches_uses = true;
  bool uses_misspelt = false;
  bool is_under_valgrind = false;
  int pid = 0;
  uint64_t start_ns = 0;
  // Absolute, so that the job may change its directory.
  Path run_folder;
  Path private_folder;  // holds the collector and libunwind
};

// Reads the environment, and sets VRAMTAP_OUT so that all descendants share one run folder. This
// happens at the first call and not in a constructor, because a library that is initialised earlier
// may already use CUDA.
const Settings& settings();

}  // namespace vramtap::interpose
