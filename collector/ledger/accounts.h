#pragma once

#include <map>

#include "collector/ledger/account.h"

namespace vramtap::ledger {

// An account for each device that has been used.
struct Accounts {
  Accounts() = default;
  Accounts(const Accounts&) = delete;  // each account points to `pools`
  Accounts& operator=(const Accounts&) = delete;

  Account& of(DeviceOrdinal device) { return by_device.try_emplace(device, pools).first->second; }

  PoolTable pools{};
  std::map<DeviceOrdinal, Account> by_device;
};

}  // namespace vramtap::ledger
