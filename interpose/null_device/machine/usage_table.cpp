#include "interpose/null_device/machine/usage_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <span>

namespace null_device {
namespace {

constexpr uint32_t kMaxRows = 16384;  // Rows are never reused. The file is sparse.

[[noreturn]] void fail() {
  std::perror("null device: cannot use its state folder");
  _exit(2);
}

// Holds the descriptor -1 when there is no state folder.
class UsageTableFile {
 public:
  UsageTableFile() {
    const std::string& folder = settings().state_folder;
    if (folder.empty()) {
      return;
    }
    mkdir(folder.c_str(), 0777);
    fd_ = open((folder + "/board").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd_ < 0) {
      fail();
    }
  }
  ~UsageTableFile() {
    if (fd_ >= 0) {
      close(fd_);
    }
  }
  UsageTableFile(const UsageTableFile&) = delete;
  UsageTableFile& operator=(const UsageTableFile&) = delete;

  void* map(size_t size) const {
    if (fd_ >= 0 && ftruncate(fd_, static_cast<off_t>(size)) != 0) {
      fail();
    }
    const int flags = fd_ >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd_, 0);
    if (address == MAP_FAILED || madvise(address, size, MADV_DONTFORK) != 0) {
      fail();
    }
    return address;
  }

  void lock(uint32_t row) const {
    if (fd_ >= 0) {
      control(F_OFD_SETLK, row);
    }
  }

  bool abandoned(uint32_t row) const { return fd_ >= 0 && control(F_OFD_GETLK, row) == F_UNLCK; }

 private:
  int control(int command, uint32_t row) const {
    struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = row, .l_len = 1};
    if (fcntl(fd_, command, &range) != 0) {
      fail();
    }
    return range.l_type;
  }

  int fd_ = -1;
};

}  // namespace

struct UsageTable::Layout {
  std::atomic<uint32_t> taken;
  std::array<Row, kMaxRows> all;

  std::span<Row> rows() { return {all.data(), std::min(taken.load(), kMaxRows)}; }
};

UsageTable::UsageTable(Role role) {
  const UsageTableFile file;
  layout_ = static_cast<Layout*>(file.map(sizeof(Layout)));
  if (role == Role::kReader) {
    return;
  }
  const uint32_t index = layout_->taken++;
  if (index >= kMaxRows) {
    errno = ENOSPC;
    fail();
  }
  file.lock(index);
  own_ = &layout_->all[index];
  own_->pid = getpid();
}

UsageTable::~UsageTable() { munmap(layout_, sizeof(Layout)); }

uint64_t UsageTable::used(int device) const {
  uint64_t total = 0;
  for (const Row& row : layout_->rows()) {
    total += row.pid != 0 ? row.devices[device].bytes.load() : 0;
  }
  return total;
}

std::vector<ProcessUsage> UsageTable::processes(int device) const {
  std::vector<ProcessUsage> found;
  for (const Row& row : layout_->rows()) {
    const DeviceUsage& holding = row.devices[device];
    const ProcessUsage usage{row.pid, holding.bytes};
    if (usage.pid != 0 && (usage.bytes != 0 || holding.contexts != 0)) {
      found.push_back(usage);
    }
  }
  return found;
}

void UsageTable::forget_dead() {
  const UsageTableFile file;
  const std::span<Row> rows = layout_->rows();
  for (uint32_t index = 0; index < rows.size(); ++index) {
    if (rows[index].pid != 0 && file.abandoned(index)) {
      rows[index].pid = 0;
    }
  }
}

}  // namespace null_device
