// The instant of a run whose blocks are shown.
#pragma once

#include <string>

#include "tools/attribute/places.h"
#include "tools/load/instant.h"

namespace vramtap::tools {

// The summary has those before kMark. The others are found in the events.
enum class ReportedInstant : uint8_t { kPeak, kOom, kExit, kMark, kRegion, kTime, kStep };

struct ChosenInstant {
  ReportedInstant kind = ReportedInstant::kPeak;
  std::string name;     // of a mark or a region
  uint64_t number = 0;  // a time or a step

  [[nodiscard]] bool is_in_events() const { return kind >= ReportedInstant::kMark; }
};

// Nothing if this process never got there.
std::optional<MarkedSummary> find_instant(const ChosenInstant& instant, const Trace& trace,
                                          Places& places);

// Throws std::invalid_argument with what these traces have instead.
[[noreturn]] void refuse_instant(const ChosenInstant& instant,
                                 const std::vector<const Trace*>& traces);

}  // namespace vramtap::tools
