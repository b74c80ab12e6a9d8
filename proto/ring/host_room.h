// Computes how much host memory --spill may pin. The preloaded library uses this too, so nothing
// here allocates.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "proto/ring/text.h"

namespace vramtap {
namespace host_room_detail {

class SmallFile {
 public:
  SmallFile(std::string_view folder, std::string_view name) {
    Text<1024> path;
    path << folder << name;
    const long file = syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
      size_ = std::max(syscall(SYS_read, file, text_, sizeof text_), 0L);
      syscall(SYS_close, file);
    }
  }

  // The rest of the line after the first `key`.
  [[nodiscard]] std::optional<std::string_view> after(std::string_view key) const {
    std::string_view text(text_, size_);
    const size_t at = text.find(key);
    if (at == std::string_view::npos) {
      return std::nullopt;
    }
    text.remove_prefix(at + key.size());
    return std::string_view(text.data(), std::min(text.find('\n'), text.size()));
  }

  // The number after `key`. Nothing if there is none, as when a cgroup's limit is "max".
  [[nodiscard]] std::optional<uint64_t> number(std::string_view key = "") const {
    std::optional<uint64_t> value;
    for (const char letter : after(key).value_or("")) {
      if (letter >= '0' && letter <= '9') {
        value = value.value_or(0) * 10 + (letter - '0');
      }
    }
    return value;
  }

 private:
  char text_[2048];
  size_t size_ = 0;
};

struct CgroupFiles {
  std::string_view key;  // in /proc/self/cgroup
  std::string_view mount;
  std::string_view limit;
  std::string_view usage;
};
inline constexpr CgroupFiles kCgroupVersions[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current"},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes"}};

// Leaves a tenth of the whole for the job itself.
constexpr uint64_t spare_bytes(uint64_t available, uint64_t whole) {
  return available - std::min(available, whole / 10);
}

inline uint64_t room_in_cgroup(std::string_view folder, const CgroupFiles& files) {
  const std::optional<uint64_t> limit = SmallFile(folder, files.limit).number();
  if (!limit) {
    return UINT64_MAX;
  }
  uint64_t used = SmallFile(folder, files.usage).number().value_or(0);
  used -= std::min(used, SmallFile(folder, "/memory.stat").number("inactive_file ").value_or(0));
  return spare_bytes(*limit - std::min(*limit, used), *limit);
}

}  // namespace host_room_detail

// The smallest amount that the machine and every enclosing cgroup can spare. It is 0 if
// /proc/meminfo cannot be read.
inline uint64_t host_room(std::string_view root = "") {
  using namespace host_room_detail;
  uint64_t room = [&] {
    const SmallFile machine(root, "/proc/meminfo");
    return spare_bytes(machine.number("MemAvailable:").value_or(0),
                       machine.number("MemTotal:").value_or(0)) *
           1024;
  }();
  const SmallFile groups(root, "/proc/self/cgroup");
  for (const CgroupFiles& files : kCgroupVersions) {
    for (std::optional<std::string_view> group = groups.after(files.key); group;
         group = group->empty() ? std::nullopt : std::optional(folder_name(*group))) {
      Text<1024> folder;
      folder << root << files.mount << *group;
      room = std::min(room, room_in_cgroup(folder.view(), files));
    }
  }
  return room;
}

}  // namespace vramtap
