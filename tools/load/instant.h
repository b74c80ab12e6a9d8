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

// Tests on the events of a loop that has no backward passes.
struct LoopEvents {
  std::function<bool(const Event&)> is_counted;   // it comes once in each turn
  std::function<bool(const Event&)> begins_turn;  // the first such event after a counted one does
  std::function<bool(const Event&)> is_part;
};

// At the end of the turn whose counted event is at `time`: just before the next turn, or else after
// the loop's last event. Several events can have one time, so a time would not do for that instant.
MarkedSummary summary_after_turn(const Trace& trace, uint64_t time, const LoopEvents& loop);

// The time of the `number`th of the `count` events after `from` and up to `to` that end a step.
uint64_t time_of_step(const Trace& trace, uint64_t from, uint64_t to, uint64_t number,
                      uint64_t count, const std::function<bool(const Event&)>& ends_step);

}  // namespace vramtap::tools
