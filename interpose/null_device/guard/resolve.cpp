#include "interpose/null_device/guard/resolve.h"

#include <fcntl.h>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

constexpr int kMostSymlinks = 40;  // as in the kernel

bool is_gpu(std::string_view path) { return path.starts_with("/dev/nvidia") || path == "/dev/dxg"; }

// Removes the first name from `rest`, which then is empty or starts with a slash.
std::string take_name(std::string& rest) {
  rest.erase(0, rest.find_first_not_of('/'));
  std::string name = rest.substr(0, rest.find('/'));
  rest.erase(0, name.size());
  return name;
}

bool has_names(const std::string& rest) { return rest.find_first_not_of('/') != rest.npos; }

// A link in /proc leads to its file even where its text does not: to a pipe, or a deleted file.
std::optional<struct stat> nameless_file(const Place& link, const std::string& target) {
  struct stat file{};
  if (!is_within(link.path, "/proc") || stat(link.location.c_str(), &file) != 0) {
    return std::nullopt;
  }
  const auto named = status_of(target.starts_with('/') ? target : "");
  const bool is_plain_link = file.st_dev == link.status.st_dev;  // such as /proc/mounts
  return is_plain_link || (named && is_same_file(*named, file)) ? std::nullopt
                                                                : std::optional(file);
}

}  // namespace

std::string descriptor_link(pid_t thread, int descriptor) {
  return "/proc/" + std::to_string(thread) +
         (descriptor == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(descriptor));
}

Resolved resolve(const Overlay& overlay, pid_t thread, int descriptor, const std::string& path,
                 Symlink last, FolderCache* cache) {
  bool is_redirected = false;
  const auto stop = [&](int error) { return Resolved{{.error = error}, is_redirected, false}; };
  std::string rest = path;
  if (path.empty()) {
    return stop(ENOENT);
  }
  if (!path.starts_with('/')) {
    const std::string start = link_target(descriptor_link(thread, descriptor));
    if (!start.starts_with('/')) {
      return stop(start.empty() ? EBADF : ENOTDIR);
    }
    rest = join(start, path);
  }

  std::string folder = "/";
  for (int symlinks = 0; has_names(rest);) {
    const std::string name = take_name(rest);
    const bool is_last = !has_names(rest);
    if (name == "." || name == "..") {
      folder = name == "." ? folder : std::string(parent_of(folder));
      continue;
    }
    std::string next = join(folder, name);
    if ((next == "/proc/self" || next == "/proc/thread-self") &&
        (!is_last || last == Symlink::kFollow)) {
      next = "/proc/" + std::to_string(thread);
    }
    // The job learns locations from /proc and getsockname(), and may use them again.
    if (next == overlay.scratch() && is_within(next + rest, overlay.root())) {
      take_name(rest);
      is_redirected = true;
      folder = "/";
      continue;
    }
    if (is_gpu(next) || (next == overlay.scratch() && !is_last)) {
      is_redirected = true;
      return stop(ENOENT);
    }

    if (!is_last && cache != nullptr && cache->contains(next) &&
        overlay.entry_at(next).real == next) {
      folder = std::move(next);
      continue;
    }

    Place place = overlay.at(next);
    is_redirected = is_redirected || place.real != place.path;
    if (S_ISLNK(place.status.st_mode) && (!is_last || last == Symlink::kFollow)) {
      const std::string target = link_target(place.location);
      if (target.empty() || ++symlinks > kMostSymlinks) {
        return stop(target.empty() ? EACCES : ELOOP);
      }
      const auto file = nameless_file(place, target);
      if (!file) {
        folder = target.starts_with('/') ? "/" : folder;
        rest.insert(0, target);
        continue;
      }
      // A file that has a name out of sight cannot be copied, so it is not opened anew for writing.
      const bool is_open_for_writing = (place.status.st_mode & (S_IWUSR | S_IWOTH)) == S_IWUSR;
      const bool may_be_users = file->st_nlink > 0 && S_ISREG(file->st_mode) &&
                                !is_open_for_writing && !is_within(target, overlay.root());
      if (may_be_users || S_ISDIR(file->st_mode)) {
        return stop(ENOENT);
      }
      place.status = *file;
    }
    if (place.exists() && !place.is_folder() && !rest.empty()) {
      return stop(ENOTDIR);
    }
    if (is_last) {
      return {std::move(place), is_redirected};
    }
    if (!place.exists()) {
      return stop(place.error);
    }
    if (cache != nullptr && place.real == next && !is_within(next, "/proc")) {
      cache->insert(next);
    }
    folder = std::move(next);
  }
  return {overlay.at(folder), is_redirected};
}

}  // namespace vramtap::guard
