// The folder of one `vramtap run`. Each such command gets its own, except that the tasks of one
// launcher share a folder.
#pragma once

#include <filesystem>
#include <string>

#include "proto/trace/file.h"
#include "tools/cli/commands.h"

namespace vramtap::tools::cli {

// Whether a `vramtap run` is under way in this folder, though it may have no job just now.
bool has_running_command(const std::filesystem::path& folder);

class RunFolder {
 public:
  // Throws std::invalid_argument if the folder is another run's, and may not be used.
  explicit RunFolder(const RunOptions& options);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Tells the command where to write.
  void put_in_environment() const;

  // A command that failed without leaving a trace replaces nothing.
  void finish(bool succeeded);

 private:
  void take_given(const std::string& name, const RunOptions& options);
  void take_new(const std::vector<std::string>& command);
  [[nodiscard]] bool is_of_another_task(const std::filesystem::path& file) const;
  [[nodiscard]] std::vector<std::filesystem::path> traces_of_other_runs() const;

  std::string task_;  // empty if no launcher has numbered this process
  uint64_t start_unix_us_;
  std::filesystem::path path_;
  File mark_;  // holds the lock that tells other runs of this one
  bool is_forced_ = false;
  bool is_new_ = false;
  bool is_inherited_ = false;
  std::vector<std::filesystem::path> replaced_;
};

}  // namespace vramtap::tools::cli
