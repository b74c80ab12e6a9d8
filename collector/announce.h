#pragma once

#include <filesystem>

#include "trace.pb.h"

namespace vramtap::collector {

// Prints the summary on stderr by running `vramtap report --brief`, so that there is one renderer.
// Of many ranks, only rank 0 and those that fail print.
void announce(const std::filesystem::path& trace, const pb::Process& process, const pb::End& end);

}  // namespace vramtap::collector
