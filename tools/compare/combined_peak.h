// The peaks of the processes on one card, together. Memory that they share is its owner's alone.
#pragma once

#include "tools/report/report.h"

namespace vramtap::tools {

struct CombinedPeak {
  uint64_t allocated = 0;
  uint64_t reserved = 0;
  std::optional<uint64_t> footprint;
  bool is_exact = true;  // otherwise each is a sum of peaks that may not have met, so "at most"
};

// If `reads_events` is set and no trace is thinned, the traces are lined up in time.
CombinedPeak combined_peak_of(const Devices& devices, bool reads_events);

}  // namespace vramtap::tools
