#include "interpose/null_device/guard/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <climits>
#include <cstdio>
#include <memory>
#include <tuple>

#include "proto/ring/printable.h"

namespace vramtap::guard {

bool is_within(std::string_view path, std::string_view folder) {
  return folder == "/" ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

std::string_view parent_of(std::string_view path) {
  return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string join(std::string_view folder, std::string_view name) {
  return std::string(folder == "/" ? "" : folder).append("/").append(name);
}

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  return size < 0 ? "" : std::string(target, size);
}

std::map<std::string, mode_t> types_by_name(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (listing == nullptr) {
    fail(errno);
  }
  std::map<std::string, mode_t> types;
  while (const dirent* entry = readdir(listing.get())) {
    mode_t type = DTTOIF(entry->d_type);
    if (entry->d_type == DT_UNKNOWN) {
      const auto status = status_of(join(folder, entry->d_name));
      type = status ? status->st_mode & S_IFMT : S_IFREG;
    }
    types[entry->d_name] = type;
  }
  types.erase(".");
  types.erase("..");
  return types;
}

bool copy_contents(const std::string& from, const std::string& to, uint64_t bytes) {
  const OpenFile copy(open(to.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600));
  if (bytes == 0) {
    return true;
  }
  const OpenFile original(open(from.c_str(), O_RDONLY));
  constexpr auto kShareBlocks = _IOW(0x94, 9, int);  // FICLONE
  if (ioctl(copy.number(), kShareBlocks, original.number()) == 0) {
    return true;
  }
  if (bytes > kLargestCopy) {
    return false;
  }
  while (const ssize_t sent = checked(sendfile(copy.number(), original.number(), nullptr, bytes))) {
    bytes -= sent;
  }
  return true;
}

void copy_attributes(const struct stat& from, const std::string& to) {
  const timespec times[] = {from.st_atim, from.st_mtim};
  checked(utimensat(AT_FDCWD, to.c_str(), times, 0));
  checked(chmod(to.c_str(), from.st_mode & ALLPERMS));
  std::ignore = chown(to.c_str(), from.st_uid, from.st_gid);  // only root may give a file away
}

void say(std::string_view message) {
  std::string line = "vramtap: ";
  append_printable(message, [&](std::string_view piece) { line += piece; });
  std::fputs((line + "\n").c_str(), stderr);
}

}  // namespace vramtap::guard
