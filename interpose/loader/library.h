// A loaded library, for adapters that have to look inside it.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace vramtap::interpose {

struct Library {
  const char* path;
  uintptr_t bias;
  std::span<const Elf64_Phdr> segments;

  // Whether all those bytes are in one segment with the permission: PF_R, PF_W or PF_X.
  [[nodiscard]] bool has(uintptr_t address, size_t bytes, uint32_t permission) const;

  // The words of its initialised, writable data.
  [[nodiscard]] std::span<uintptr_t> data() const;
  // What the loader has filled in and then made read-only: vtables, mostly.
  [[nodiscard]] std::span<uintptr_t> relocated() const;

  // The PLT slot through which it calls the function `name`, or null if it has none.
  [[nodiscard]] uintptr_t* import_slot(std::string_view name) const;

  // Atomically replaces a word in one of the areas above, even a read-only one. Other threads may
  // be reading it. Returns false if the kernel refuses.
  bool overwrite(uintptr_t& word, uintptr_t value) const;
};

// The first library whose path contains `part`. It waits for any load that is under way.
std::optional<Library> find_library(std::string_view part);
// The same without waiting, for a library whose code is known to have run.
std::optional<Library> find_running_library(std::string_view part);

}  // namespace vramtap::interpose
