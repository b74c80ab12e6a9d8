// The paths whose changes are real. All are absolute and free of symlinks.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace vramtap::guard {

class KeptPaths {
 public:
  void add_writable(std::string path) { writable_.push_back(std::move(path)); }
  void add_downloads(std::string folder) { downloads_.push_back(std::move(folder)); }
  // Only traces are real there, since the user may have other files in it.
  void set_run_folder(std::string folder) { run_folder_ = std::move(folder); }

  [[nodiscard]] bool contains(std::string_view path) const;
  [[nodiscard]] bool is_writable(std::string_view path) const;

  // For a file that exists. In a folder of downloads, only this run's files may be changed, and
  // the cache's bookkeeping.
  [[nodiscard]] bool may_change(std::string_view path) const;
  void note_created(const std::string& path);

 private:
  std::vector<std::string> writable_ = {"/proc", "/sys"};
  std::vector<std::string> downloads_;
  std::string run_folder_;
  std::set<std::string, std::less<>> created_;
};

}  // namespace vramtap::guard
