// Whether each rise is a leak, by what the rest of the job did during it and after it.
#pragma once

#include <variant>

#include "tools/diagnose/growth/growth.h"
#include "tools/diagnose/growth/rise.h"

namespace vramtap::tools {

struct Healthy {};
struct GatheredResults {};  // a loop's results, which are small, and were put together after it
struct Leaking {
  Leak::Form form;
  bool has_stopped;
};
using Ruling = std::variant<Healthy, GatheredResults, Leaking, Doubt::Why>;

// The rises of one device, as of the instant of `ages`.
std::vector<std::pair<Rise, Ruling>> judge_rises(const ProcessDevice& device, const pb::Ages& ages,
                                                 bool at_oom);

}  // namespace vramtap::tools
