// Sets the environment up for `vramtap run --dry`.
#pragma once

#include <filesystem>

#include "tools/cli/commands.h"

namespace vramtap::tools::cli {

class DryEnvironment {
 public:
  // Throws std::invalid_argument for a bad option. libvramtap.so must be preloaded first.
  explicit DryEnvironment(const RunOptions& options);
  ~DryEnvironment();
  DryEnvironment(const DryEnvironment&) = delete;
  DryEnvironment& operator=(const DryEnvironment&) = delete;

  // The user's command, under the guard that discards what it writes.
  [[nodiscard]] std::vector<std::string> command(const std::filesystem::path& run_folder) const;

 private:
  const RunOptions& options_;
  std::filesystem::path scratch_;  // the job's private caches; removed with this object
};

}  // namespace vramtap::tools::cli
