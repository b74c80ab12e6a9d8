// Opens a snapshot from torch.cuda.memory._dump_snapshot(), by making a trace of it in memory. So
// all that reads a trace reads a snapshot too.
#pragma once

#include <filesystem>
#include <memory>

#include "proto/trace/file.h"

namespace vramtap::tools {

bool has_snapshot_name(const std::filesystem::path& file);

// Null if the file is no snapshot, by its name and its first bytes. Throws trace::Error if it is
// one that cannot be read, or is compressed.
std::shared_ptr<const File> import_snapshot(const std::filesystem::path& file);

}  // namespace vramtap::tools
