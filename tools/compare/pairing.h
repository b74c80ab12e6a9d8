// Which process and device of one run goes with which of another.
#pragma once

#include "tools/report/report.h"

namespace vramtap::tools {

struct Pairing {
  std::vector<std::pair<const DeviceReport*, const DeviceReport*>>
      pairs;  // in the order of the first run
  Devices only_first;
  Devices only_second;
};

Pairing pair_up(const Report& first, const Report& second);

}  // namespace vramtap::tools
