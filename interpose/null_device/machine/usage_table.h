// The file in the state folder where each process posts what it holds, for other processes to see.
//
// Each process owns one row. It locks the row through an open file description that only its
// mapping keeps open. So the lock ends exactly when a real driver would take the memory back: at
// exit, SIGKILL or exec. The lock needs no descriptor, which the program might close, and no child
// inherits it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "interpose/null_device/machine/settings.h"

namespace null_device {

struct DeviceUsage {
  std::atomic<uint64_t> bytes;
  std::atomic<uint32_t> contexts;
};

struct Row {
  std::atomic<int> pid;  // 0 while the row is being taken, and once its owner is known to be gone.
  std::array<DeviceUsage, kMaxDevices> devices;
};

struct ProcessUsage {
  int pid;
  uint64_t bytes;
};

class UsageTable {
 public:
  enum class Role { kReader, kMember };

  // Without a state folder the table is private to this object.
  explicit UsageTable(Role role);
  ~UsageTable();
  UsageTable(const UsageTable&) = delete;
  UsageTable& operator=(const UsageTable&) = delete;

  // Only for Role::kMember.
  DeviceUsage& own(int device) { return own_->devices[device]; }

  // Neither makes a system call, so both still count processes that have ended since the last
  // forget_dead().
  uint64_t used(int device) const;
  std::vector<ProcessUsage> processes(int device) const;

  void forget_dead();

 private:
  struct Layout;

  Layout* layout_ = nullptr;
  Row* own_ = nullptr;
};

}  // namespace null_device
