// How the null device tells the trace and the user what it could not do faithfully.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <string_view>

#include "proto/ring/dry_fact.h"
#include "proto/ring/text.h"

namespace null_device {

using vramtap::DryFactKind;
using vramtap::DryScope;
using vramtap::kUnknownMargin;

// It is lost if the process has made no context yet.
inline void note(const vramtap::DryFactHead& fact, const char* name = "") {
  using Note = void(const vramtap::DryFactHead*, const char*);
  static auto* const receiver = reinterpret_cast<Note*>(dlsym(RTLD_DEFAULT, "vramtap_note_dry"));
  if (receiver != nullptr) {
    receiver(&fact, name);
  }
}

inline void note_unmodelled(const char* name, DryScope scope = DryScope::kBlocks) {
  note({.kind = DryFactKind::kUnmodelled, .scope = scope, .above = kUnknownMargin}, name);
}

inline void note_estimate(const char* name, DryScope scope, uint64_t below, uint64_t above) {
  note({.kind = DryFactKind::kEstimated, .scope = scope, .below = below, .above = above}, name);
}

// For a call that is about to fail because the null device lacks the function.
inline void refuse(const char* function) {
  std::fprintf(stderr,
               "vramtap: the job called %s, which a dry run does not have, so the call fails. If "
               "the job cannot go on without it, trace it on a real GPU.\n",
               function);
  note_unmodelled(function);
}

// The file name of the program or library that has this address.
inline std::string_view library_at(const void* address) {
  Dl_info library{};
  return dladdr(address, &library) != 0 ? vramtap::file_name(library.dli_fname) : "";
}

}  // namespace null_device
