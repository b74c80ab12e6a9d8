#include "interpose/null_device/guard/kept_paths.h"

#include <algorithm>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

bool is_within_any(std::string_view path, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return is_within(path, folder); });
}

// `path` starts below the cache's own folder, whose name could be anything.
bool is_bookkeeping(std::string_view path) {
  constexpr std::string_view kEndings[] = {".lock", ".incomplete", ".partial"};
  constexpr std::string_view kFolders[] = {"/refs/", "/.locks/", "/.no_exist/"};
  return std::ranges::any_of(kEndings, [&](auto ending) { return path.ends_with(ending); }) ||
         std::ranges::any_of(kFolders, [&](auto name) { return path.find(name) != path.npos; });
}

// The names that proto/trace/writer.cpp uses: a trace, its latest figures, and a draft of either.
bool is_of_a_trace(std::string_view path) {
  path.remove_suffix(path.ends_with(".new") ? 4 : 0);
  return path.ends_with(".vtrace") || path.ends_with(".live");
}

}  // namespace

bool KeptPaths::contains(std::string_view path) const {
  return is_writable(path) || is_within_any(path, downloads_);
}

bool KeptPaths::is_writable(std::string_view path) const {
  return is_within_any(path, writable_) || (is_of_a_trace(path) && parent_of(path) == run_folder_);
}

bool KeptPaths::may_change(std::string_view path) const {
  // A new folder takes its files along when it is renamed.
  for (std::string_view above = path; above != "/"; above = parent_of(above)) {
    if (created_.contains(above)) {
      return true;
    }
  }
  return is_writable(path) || std::ranges::any_of(downloads_, [&](const std::string& folder) {
           return is_within(path, folder) && is_bookkeeping(path.substr(folder.size()));
         });
}

void KeptPaths::note_created(const std::string& path) {
  if (!is_writable(path)) {
    created_.insert(path);
  }
}

}  // namespace vramtap::guard
