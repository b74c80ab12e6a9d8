// Functions that say which function is missing, and then fail.
#pragma once

#include <array>
#include <mutex>
#include <string>
#include <utility>

#include "interpose/null_device/facts.h"

namespace null_device {

// A function that takes any arguments, and returns `status`. Past the first thousand names, the
// message has no name.
inline void* refusal_for(std::string_view name, int status) {
  constexpr size_t kMost = 1024;
  struct Refusal {
    std::string name = "a CUDA function";
    int status = 0;
  };
  static auto& refusals = *new std::array<Refusal, kMost>;  // never destroyed
  static constexpr auto kFunctions = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array<int (*)(), kMost>{[]() -> int {
      refuse(refusals[kIndex].name.c_str());
      return refusals[kIndex].status;
    }...};
  }(std::make_index_sequence<kMost>());

  static std::mutex mutex;
  static size_t used = 0;
  const std::lock_guard lock(mutex);
  size_t index = 0;
  while (index < used && refusals[index].name != name) {
    ++index;
  }
  if (index == used && used < kMost - 1) {
    refusals[used++].name = name;
  }
  refusals[index].status = status;
  return reinterpret_cast<void*>(kFunctions[index]);
}

}  // namespace null_device
