// The failed request is larger than all that is in use.
#pragma once

#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct SmallerRequest {
  static constexpr int kRank = 10;
  uint64_t request;
  uint64_t room;

  static std::optional<SmallerRequest> find(const Shortage& shortage) {
    const CardAccount& account = shortage.account;
    return account.request > account.in_use
               ? std::optional(SmallerRequest{account.request, account.room})
               : std::nullopt;
  }
};

}  // namespace vramtap::tools
