// Walks a path as the kernel would, but through the overlay.
#pragma once

#include <string>
#include <unordered_set>

#include "interpose/null_device/guard/overlay.h"
#include "interpose/null_device/guard/system_calls.h"

namespace vramtap::guard {

struct Resolved : Place {
  bool is_redirected = false;  // the kernel would end elsewhere, given the job's own spelling
  bool is_reached = true;      // otherwise `error` is about the way there, and nothing may be made
};

// The link in /proc to a thread's descriptor, or to its working folder for AT_FDCWD.
std::string descriptor_link(pid_t thread, int descriptor);

// Real folders that a walk need not look at again. Another program may have replaced one with a
// symlink since, so a call that changes files gets no cache.
using FolderCache = std::unordered_set<std::string>;

Resolved resolve(const Overlay& overlay, pid_t thread, int descriptor, const std::string& path,
                 Symlink last, FolderCache* cache);

}  // namespace vramtap::guard
