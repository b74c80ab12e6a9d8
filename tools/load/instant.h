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

// Recognises the events of a loop that has no backward passes.
struct LoopEvents {
  std::function<bool(const Event&)> counts_turn;  // true of one event in each turn
  std::function<bool(const Event&)> begins_turn;  // after that one, true first in the next turn
  std::function<bool(const Event&)> is_in_loop;
};

// `time` is that of the event which counts a turn. The summary is taken just before the next turn
// begins, or after the loop's last event. It goes by events, since several can have the same time.
MarkedSummary summary_after_turn(const Trace& trace, uint64_t time, const LoopEvents& loop);

// The time of the `number`th of the `count` events after `from` and up to `to` that end a step.
uint64_t time_of_step(const Trace& trace, uint64_t from, uint64_t to, uint64_t number,
                      uint64_t count, const std::function<bool(const Event&)>& ends_step);

}  // namespace vramtap::tools
