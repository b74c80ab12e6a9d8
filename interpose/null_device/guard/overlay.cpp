#include "interpose/null_device/guard/overlay.h"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

void make_placeholder(const std::string& location, mode_t type) {
  const char* name = location.c_str();
  const mode_t allowed = S_ISFIFO(type) || S_ISSOCK(type) ? type & S_IFMT : S_IFREG;
  const int result = S_ISDIR(type)   ? mkdir(name, 0700)
                     : S_ISLNK(type) ? symlink("placeholder", name)
                                     : mknod(name, allowed | 0600, 0);
  if (result != 0 && errno != EEXIST) {
    fail(errno);
  }
}

// The job may have left folders that their owner cannot read or write.
void remove_tree(const std::string& folder) {
  chmod(folder.c_str(), 0700);
  for (const auto& [name, type] : types_by_name(folder)) {
    if (S_ISDIR(type)) {
      remove_tree(join(folder, name));
    } else {
      unlink(join(folder, name).c_str());
    }
  }
  checked(rmdir(folder.c_str()));
}

// The scratch folder may be on another file system.
void move_file(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) == 0) {
    return;
  }
  if (errno != EXDEV) {
    fail(errno);
  }
  const std::string unfinished = to + ".vramtap";
  std::filesystem::copy_file(from, unfinished);
  checked(std::rename(unfinished.c_str(), to.c_str()));
  checked(unlink(from.c_str()));
}

// '0' follows '/', so these are the paths below the folder.
std::vector<Overlay::Entries::node_type> extract_below(Overlay::Entries& entries,
                                                       const std::string& folder) {
  std::vector<Overlay::Entries::node_type> nodes;
  const auto end = entries.lower_bound(folder + "0");
  for (auto entry = entries.lower_bound(folder + "/"); entry != end;) {
    nodes.push_back(entries.extract(entry++));
  }
  return nodes;
}

}  // namespace

Overlay::Overlay(const std::string& temp_folder, const KeptPaths& kept)
    : kept_(kept), scratch_(join(temp_folder, "vramtap-dry-XXXXXX")) {
  if (mkdtemp(scratch_.data()) == nullptr) {
    fail(errno);
  }
  root_ = join(scratch_, "files");
  checked(mkdir(root_.c_str(), 0700));
  if (!kept.contains(temp_folder)) {
    mirror(at(temp_folder));  // so that the scratch folder is not listed
  }
}

void Overlay::discard() {
  try {
    if (status_of(scratch_)) {
      remove_tree(scratch_);
    }
  } catch (const std::system_error& error) {
    say("cannot remove " + scratch_ + ": " + error.code().message() + ". Delete it yourself.");
  }
}

std::string Overlay::in_scratch(std::string_view path) const { return root_ + std::string(path); }

std::string Overlay::path_of(const std::string& location) const {
  if (!is_within(location, root_)) {
    return location;
  }
  return location == root_ ? "/" : location.substr(root_.size());
}

Overlay::Entry Overlay::entry_at(std::string_view path) const {
  if (kept_.contains(path)) {
    return {.real = std::string(path)};
  }
  for (std::string_view above = path;; above = parent_of(above)) {
    if (const auto found = entries_.find(above); found != entries_.end()) {
      const Entry& entry = found->second;
      return {.real = entry.real.empty() ? "" : entry.real + std::string(path.substr(above.size())),
              .is_mirrored = entry.is_mirrored && above == path};
    }
    if (above == "/") {
      return {.real = std::string(path)};
    }
  }
}

Place Overlay::at(std::string_view path) const {
  Entry entry = entry_at(path);
  Place place = {.path = std::string(path), .real = std::move(entry.real)};
  place.location = place.is_own() || entry.is_mirrored ? in_scratch(path) : place.real;
  place.error = lstat(place.location.c_str(), &place.status) == 0 ? 0 : errno;
  return place;
}

std::string Overlay::mirror(const Place& folder) {
  std::string location = in_scratch(folder.path);
  if (!folder.is_in_scratch()) {
    std::filesystem::create_directories(location);
    struct stat status = folder.status;
    status.st_mode |= S_IRWXU;  // for placeholders
    copy_attributes(status, location);
    entries_[folder.path] = {.real = folder.real, .is_mirrored = true};
  }
  return location;
}

void Overlay::fill(const Place& folder) {
  if (folder.is_own()) {
    return;
  }
  auto missing = types_by_name(folder.real);
  for (const auto& [name, type] : types_by_name(in_scratch(folder.path))) {
    const std::string path = join(folder.path, name);
    if (missing.erase(name) == 0 && !entries_.contains(path)) {
      std::remove(in_scratch(path).c_str());  // its real file has gone since the last listing
    }
  }
  for (const auto& [name, type] : missing) {
    const std::string path = join(folder.path, name);
    if (path != scratch_ && !entries_.contains(path)) {
      make_placeholder(in_scratch(path), type);
    }
  }
}

std::string Overlay::copy(const Place& file, uint64_t most_bytes) {
  std::string location = in_scratch(file.path);
  if (file.is_own()) {
    return location;
  }
  std::filesystem::create_directories(in_scratch(parent_of(file.path)));
  if (!copy_contents(file.real, location, std::min<uint64_t>(file.status.st_size, most_bytes))) {
    say("dry run: " + file.path + " is over 4 GiB, too large to copy, so it cannot be changed. " +
        "--write DIR lets the job change the real file.");
    fail(EROFS);
  }
  copy_attributes(file.status, location);
  entries_[file.path] = {};
  return location;
}

std::string Overlay::prepare_change_of_name(const Place& place) {
  const Place folder = at(parent_of(place.path));
  checked(access(folder.location.c_str(), W_OK | X_OK));
  mirror(folder);
  std::string location = in_scratch(place.path);
  if (place.is_own()) {
    return location;
  }
  if (!place.exists()) {
    std::remove(location.c_str());  // the placeholder of a real file that has gone
    return location;
  }
  const uid_t user = geteuid();
  const auto shared = status_of(std::string(parent_of(place.real)));
  if (shared && (shared->st_mode & S_ISVTX) != 0 && user != 0 && user != shared->st_uid &&
      user != place.status.st_uid) {
    fail(EPERM);
  }
  make_placeholder(location, place.status.st_mode);
  return location;
}

std::string Overlay::prepare_new(const Place& place) {
  std::string location = prepare_change_of_name(place);
  entries_[place.path] = {};
  return location;
}

void Overlay::remove(const Place& place, int flags) {
  const std::string location = prepare_change_of_name(place);
  if (place.is_folder() && (flags & AT_REMOVEDIR) != 0) {
    fill(place);
  }
  checked(unlinkat(AT_FDCWD, location.c_str(), flags));
  entries_[place.path] = {};
}

void Overlay::rename(const Place& from, const Place& to) {
  const std::string source = prepare_change_of_name(from);
  const std::string target = prepare_change_of_name(to);
  if (to.is_folder()) {
    fill(to);
  }
  checked(std::rename(source.c_str(), target.c_str()));
  if (from.path == to.path) {
    return;
  }
  extract_below(entries_, to.path);
  for (auto& node : extract_below(entries_, from.path)) {
    node.key().replace(0, from.path.size(), to.path);
    entries_.insert(std::move(node));
  }
  entries_[to.path] = {.real = from.real, .is_mirrored = !from.is_own() && from.is_in_scratch()};
  entries_[from.path] = {};
}

void Overlay::move_across(const Place& from, const Place& to) {
  if (to.is_folder()) {
    fail(EISDIR);
  }
  const bool leaves_overlay = kept_.contains(to.path);
  if (leaves_overlay) {
    prepare_change_of_name(from);
    move_file(copy(from), to.path);
  } else {
    move_file(from.path, prepare_change_of_name(to));
    entries_[to.path] = {};
  }
}

void Overlay::make_real(std::string_view folder) {
  const std::string path(folder);
  if (status_of(path)) {
    return;
  }
  make_real(parent_of(folder));
  const Place place = at(folder);
  checked(mkdir(path.c_str(), place.status.st_mode & ALLPERMS));
  if (place.is_own()) {
    entries_[path] = {.real = path, .is_mirrored = true};
  }
}

}  // namespace vramtap::guard
