#include "tools/load/instant.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "proto/trace/limits.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

[[noreturn]] void refuse_left_out(const Trace& trace) {
  const pb::Summary& summary = trace.summary;
  const pb::Process& process = trace.process();
  // Rounded outwards, so that any time outside the range can be shown.
  const uint64_t from_ms = summary.left_out_from() / 1000;
  const uint64_t to_ms = std::min(summary.left_out_to(), summary.time()) / 1000 + 1;
  throw std::invalid_argument(fmt::format(
      "the trace of {} reached its size limit, and no longer has the events of that instant. It "
      "lacks those from {:.3f}s to {:.3f}s. Choose another instant{}, or raise --max-size.",
      process.has_rank() ? fmt::format("rank {}", process.rank())
                         : fmt::format("pid {}", process.pid()),
      static_cast<double>(from_ms) / 1000, static_cast<double>(to_ms) / 1000,
      process.has_rank() ? " or --rank" : ""));
}

class InstantReader {
 public:
  InstantReader(const Trace& trace, uint64_t time)
      : trace_(trace), reader_(trace, pb::DeviceSummary::default_instance()) {
    reader_.read_only({{trace.keyframe_before(time)}});
  }

  const Event* peek() { return reader_.peek(); }
  // How many events the job had had by now.
  uint64_t events() { return reader_.ledger().events(); }
  Event play_next() {
    has_restarted_ |= peek()->kind == Kind::kRestart;
    return reader_.play_next();
  }

  // Moves each device's snapshot to the present: always, or only if that is its highest so far.
  void take_snapshots(bool always) {
    for (const pb::DeviceSummary& figures : trace_.summary.devices()) {
      const auto device = static_cast<DeviceOrdinal>(figures.ordinal());
      if (const uint64_t level = reader_.ledger().figures(device).allocated;
          always || level > highs_[device]) {
        highs_[device] = level;
        reader_.ledger().request_snapshot(device);
      }
    }
  }

  // What becomes of a block tells its category, so this reads on for some steps.
  MarkedSummary finish(uint64_t since) {
    constexpr uint64_t kEventsAfter = uint64_t{1} << 19;
    ledger::Ledger& ledger = reader_.ledger();
    for (uint64_t left = kEventsAfter;
         peek() != nullptr && peek()->kind != Kind::kRestart && left != 0; --left) {
      play_next();
    }
    if (peek() != nullptr || trace_.lacks_events_at(UINT64_MAX)) {
      ledger.apply({.size = static_cast<uint64_t>(Watch::kOff), .kind = Kind::kWatch});
    }
    MarkedSummary marked{ledger.summarize(), since};
    // A job that was cut short has its blocks judged by their rhythm, which takes all their uses.
    if (has_restarted_ && (!trace_.ended_well() || trace_.summary.failure_count() != 0)) {
      for (pb::DeviceSummary& device : *marked.summary.mutable_devices()) {
        *device.mutable_at_mark() = without_uses(device.at_mark());
      }
    }
    return marked;
  }

 private:
  const Trace& trace_;
  LifetimeReader reader_;
  std::map<DeviceOrdinal, uint64_t> highs_;
  bool has_restarted_ = false;
};

// When the last one began, if the summary knows.
std::optional<uint64_t> known_start(const Trace& trace, Kind kind, std::string_view name) {
  const pb::Summary& summary = trace.summary;
  const auto is_named = [&](const auto& one) {
    return trace.catalog.mark_name(one.name()) == name;
  };
  if (kind == Kind::kRegionBegin) {
    const auto region = std::ranges::find_if(summary.regions(), is_named);
    return region != summary.regions().end() && region->has_last_start()
               ? std::optional(region->last_start())
               : std::nullopt;
  }
  // Past its limit, the summary has the first marks and the latest.
  const auto& marks = summary.marks();
  const auto end = summary.mark_count() > static_cast<uint64_t>(marks.size())
                       ? marks.rbegin() + std::min(marks.size(), trace::kMaxMarks / 2)
                       : marks.rend();
  const auto mark = std::find_if(marks.rbegin(), end, is_named);
  return mark != end ? std::optional(mark->time()) : std::nullopt;
}

MarkedSummary summary_now(uint64_t time, InstantReader& reader) {
  reader.take_snapshots(true);
  MarkedSummary marked = reader.finish(time);
  for (pb::DeviceSummary& device : *marked.summary.mutable_devices()) {
    device.mutable_at_mark()->set_time(time);
  }
  return marked;
}

// How many events the job had had by then.
uint64_t end_of_turn(const Trace& trace, uint64_t time, const LoopEvents& loop) {
  InstantReader reader(trace, time);
  while (reader.peek() != nullptr) {
    if (const Event event = reader.play_next(); event.time >= time && loop.counts_turn(event)) {
      break;
    }
  }
  uint64_t last_of_loop = reader.events();
  while (reader.peek() != nullptr) {
    if (loop.begins_turn(*reader.peek())) {
      return reader.events();
    }
    const Event event = reader.play_next();
    if (event.kind == Kind::kRestart) {
      refuse_left_out(trace);
    }
    last_of_loop = loop.is_in_loop(event) ? reader.events() : last_of_loop;
  }
  return last_of_loop;
}

}  // namespace

std::optional<MarkedSummary> summary_at(const Trace& trace, Kind kind, std::string_view name) {
  const std::optional<uint64_t> known = known_start(trace, kind, name);
  if (known && trace.lacks_events_at(*known)) {
    refuse_left_out(trace);
  }
  InstantReader reader(trace, known.value_or(0));
  std::optional<Event> start;
  bool is_open = false;
  while (reader.peek() != nullptr &&
         !(known && start && !is_open && reader.peek()->time > *known)) {
    const Event event = reader.play_next();
    const bool starts =
        event.kind == kind && trace.catalog.mark_name(static_cast<uint32_t>(event.extra)) == name;
    if (event.kind == Kind::kRestart && is_open) {
      refuse_left_out(trace);
    }
    if (starts || is_open) {
      reader.take_snapshots(starts);
    }
    if (starts) {
      start = event;
      is_open = kind == Kind::kRegionBegin;
    } else if (start && event.kind == Kind::kRegionEnd && event.address == start->address) {
      is_open = false;
    }
  }
  // A later one may be among the events that were left out.
  if (start && !known && trace.summary.thinned() && start->time <= trace.summary.left_out_to()) {
    refuse_left_out(trace);
  }
  return start ? std::optional(reader.finish(start->time)) : std::nullopt;
}

std::optional<MarkedSummary> summary_at(const Trace& trace, uint64_t time) {
  if (time > trace.summary.time()) {
    return std::nullopt;
  }
  if (trace.lacks_events_at(time)) {
    refuse_left_out(trace);
  }
  InstantReader reader(trace, time);
  while (reader.peek() != nullptr && reader.peek()->time <= time) {
    reader.play_next();
  }
  return summary_now(time, reader);
}

MarkedSummary summary_after_turn(const Trace& trace, uint64_t time, const LoopEvents& loop) {
  if (trace.lacks_events_at(time)) {
    refuse_left_out(trace);
  }
  const uint64_t end = end_of_turn(trace, time, loop);
  InstantReader reader(trace, time);
  while (reader.peek() != nullptr && reader.events() < end) {
    time = std::max(time, reader.play_next().time);
  }
  return summary_now(time, reader);
}

uint64_t time_of_step(const Trace& trace, uint64_t from, uint64_t to, uint64_t number,
                      uint64_t count, const std::function<bool(const Event&)>& ends_step) {
  if (number == count) {
    return to;
  }
  InstantReader reader(trace, from + 1);
  bool counts_from_start = !trace.lacks_events_at(from);
  std::vector<uint64_t> times;
  while (reader.peek() != nullptr && reader.peek()->time <= to) {
    const Event event = reader.play_next();
    if (event.kind == Kind::kRestart && event.time > from) {
      counts_from_start = false;
      times.clear();
    } else if (ends_step(event) && event.time > from) {
      times.push_back(event.time);
    }
    if (counts_from_start && times.size() == number) {
      return event.time;
    }
  }
  if (trace.lacks_events_at(to) || times.size() <= count - number) {
    trace.summary.thinned() ? refuse_left_out(trace)
                            : throw std::invalid_argument(
                                  "that step's end was not found. Give a time, as in: --at 50s");
  }
  return times[times.size() - 1 - (count - number)];
}

}  // namespace vramtap::tools
