// What was alive at some instant that the summary does not keep.
#pragma once

#include <functional>

#include "tools/load/trace.h"

namespace vramtap::tools {

// A summary whose devices have `at_mark`: what was alive at the instant, or at a region's peak.
struct MarkedSummary {
  pb::Summary summary;
  uint64_t since;  // the instant, or the region's start
};

// Each of these reads from the keyframe before the instant. It throws std::invalid_argument if the
// events of that instant were left out.

// For the last mark or region of that name; nothing if there is none. `kind` is kMark or
// kRegionBegin.
std::optional<MarkedSummary> summary_at(const Trace& trace, Kind kind, std::string_view name);

// Nothing if the trace ends before then.
std::optional<MarkedSummary> summary_at(const Trace& trace, uint64_t time);

// The time of the `number`th of the `count` events after `from` and up to `to` that end a step.
uint64_t time_of_step(const Trace& trace, uint64_t from, uint64_t to, uint64_t number,
                      uint64_t count, const std::function<bool(const Event&)>& ends_step);

}  // namespace vramtap::tools
