#pragma once

#include <map>

#include "collector/ledger/account.h"

namespace vramtap::ledger {

// An account for each device that has been used.
struct Accounts {
  Accounts() = default;
  Accounts(const Accounts&) = delete;  // each account points to `process`
  Accounts& operator=(const Accounts&) = delete;

  DeviceAccount& of(DeviceOrdinal device) {
    return by_device.try_emplace(device, process).first->second;
  }

  ProcessState process;
  std::map<DeviceOrdinal, DeviceAccount> by_device;
};

}  // namespace vramtap::ledger
