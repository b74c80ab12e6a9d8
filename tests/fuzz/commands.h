#pragma once

#include <filesystem>

namespace vramtap::fuzz {

// All that the commands do with a trace or a snapshot, unless it is refused.
void run_commands_on(const std::filesystem::path& file);

}  // namespace vramtap::fuzz
