#pragma once

#include <filesystem>

namespace vramtap::tools::cli {

// The libvramtap.so that was installed with this program. Throws if it is not there.
std::filesystem::path library_path();

// The loader splits LD_PRELOAD at spaces and colons, and has no way to quote them.
bool can_be_preloaded_by_path(const std::filesystem::path& library);

}  // namespace vramtap::tools::cli
