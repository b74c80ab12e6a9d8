// What launchers do to the processes that they start.
#pragma once

#include "trace.pb.h"

namespace vramtap::tools {

// Ray ends its healthy workers with status 1 or SIGKILL, so their end says nothing.
inline bool is_rays_worker(const pb::Process& process) {
  return !process.command().empty() && process.command(0).starts_with("ray::");
}

}  // namespace vramtap::tools
