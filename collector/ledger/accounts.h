#pragma once

#include <map>

#include "collector/ledger/account.h"

namespace vramtap::ledger {

// An account for each device that has been used.
struct Accounts {
  Accounts() = default;
  Accounts(const Accounts&) = delete;  // each account points to `situation`
  Accounts& operator=(const Accounts&) = delete;

  Account& of(DeviceOrdinal device) {
    return by_device.try_emplace(device, situation).first->second;
  }

  Situation situation;
  std::map<DeviceOrdinal, Account> by_device;
};

}  // namespace vramtap::ledger
