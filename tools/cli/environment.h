// What the command takes from its environment, and from the installation that it is part of.
#pragma once

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace vramtap::tools::cli {

// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A shell expands ~ only at the start of a word, so not in --output=~/runs or 8=~/small.
inline std::string with_home(const std::string& path) {
  if (!path.starts_with('~')) {
    return path;
  }
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, slash - 1);
  if (const std::string home = variable("HOME"); user.empty() && !home.empty()) {
    return home + path.substr(slash);
  }
  const passwd* entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  return entry != nullptr ? entry->pw_dir + path.substr(slash) : path;
}

// Two lists, such as of folders, as one.
inline std::string joined(const std::string& first, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : ":") + second;
}

// Puts a library last in LD_PRELOAD, unless one of that name is there.
void preload(const std::filesystem::path& library);

// The libvramtap.so that was installed with this program. Throws if it is not there.
std::filesystem::path library_path();

// The loader splits LD_PRELOAD at spaces and colons, and has no way to quote them.
bool can_be_preloaded_by_path(const std::filesystem::path& library);

}  // namespace vramtap::tools::cli
