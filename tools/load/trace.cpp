#include "tools/load/trace.h"

#include <algorithm>

#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

// Takes the reader that gave the definitions, so that it sees no event that is newer than they are.
pb::Summary rebuild_summary(trace::Reader& reader, Trace& trace) {
  LifetimeReader player(trace.catalog);
  const std::optional<trace::Damage> damage =
      reader.read_all({.on_events = [&](std::span<const Event> events) {
        std::ranges::for_each(events, [&](const Event& event) { player.play(event); });
      }});
  trace.damage = trace.damage ? trace.damage : damage;
  return player.ledger().summarize();
}

// Format 1 has no ages in its summary, but its events give them.
void add_ages(trace::Reader& reader, Trace& trace) {
  const pb::Summary rebuilt = rebuild_summary(reader, trace);
  for (pb::DeviceSummary& device : *trace.summary.mutable_devices()) {
    const auto same =
        std::ranges::find(rebuilt.devices(), device.ordinal(), &pb::DeviceSummary::ordinal);
    if (same == rebuilt.devices().end()) {
      continue;
    }
    *device.mutable_ages() = same->ages();
    device.mutable_ages()->mutable_now()->set_time(trace.summary.time());
    if (device.has_at_oom()) {
      *device.mutable_after_oom() = same->after_oom();
      *device.mutable_at_oom()->mutable_ages() = same->at_oom().ages();
    }
    const int earlier = std::min(device.at_earlier_ooms_size(), same->at_earlier_ooms_size());
    for (int index = 0; index < earlier; ++index) {
      *device.mutable_at_earlier_ooms(index)->mutable_ages() = same->at_earlier_ooms(index).ages();
    }
  }
}

}  // namespace

const pb::DeviceSummary& device_in(const pb::Summary& summary, uint32_t ordinal) {
  const auto found = std::ranges::find(summary.devices(), ordinal, &pb::DeviceSummary::ordinal);
  return found != summary.devices().end() ? *found : pb::DeviceSummary::default_instance();
}

Trace load_trace(const std::filesystem::path& path, Reading reading) {
  trace::Reader reader(path);
  Trace trace{.path = path, .being_written = reader.is_being_written()};
  bool summary_is_current = true;
  const trace::Visitor visitor{
      .on_definitions = [&](pb::Definitions& definitions) { trace.catalog.add(definitions); },
      .on_summary =
          [&](pb::Summary& summary) {
            trace.summary = std::move(summary);
            summary_is_current = true;
          },
      .on_event_chunk = [&] { summary_is_current = false; }};

  const auto start_again = [&] {
    trace.catalog = {};
    trace.summary = {};
    return true;
  };
  const bool is_read = reading == Reading::kQuick &&
                       (reader.read_indexed(visitor) ||
                        (trace.being_written && start_again() && reader.read_live(visitor)));
  if (!is_read && start_again()) {
    trace.damage = reader.read_all(visitor);
  }
  // A thinned trace has stopped keeping events, so only the live file has its latest figures.
  if (!is_read && trace.summary.thinned() && !trace.is_closed()) {
    reader.read_live({.on_summary = [&](pb::Summary& live) {
      if (live.time() >= trace.summary.time()) {
        trace.summary = std::move(live);
        trace.summary.set_thinned(true);
      }
    }});
  }
  if (!trace.catalog.has_process()) {
    throw trace::Error(path.string() +
                       " is cut or damaged before its first record, so there is nothing to read. "
                       "Copy it again, or trace the job again.");
  }
  if (!summary_is_current) {
    trace.summary = rebuild_summary(reader, trace);
  } else if (!trace.summary.thinned() &&
             !std::ranges::all_of(trace.summary.devices(), &pb::DeviceSummary::has_ages)) {
    add_ages(reader, trace);
  }
  // A file that is still growing may well end inside a chunk. And once the closing summary has been
  // read, only the index is left.
  if (trace.damage && ((trace.being_written && trace.damage->cut) || trace.is_closed())) {
    trace.damage.reset();
  }
  return trace;
}

std::optional<MarkedSummary> summary_at(const Trace& trace, Kind kind, std::string_view name) {
  const auto& devices = trace.summary.devices();
  LifetimeReader reader(trace,
                        devices.empty() ? pb::DeviceSummary::default_instance() : devices[0]);
  ledger::Ledger& ledger = reader.ledger();
  std::optional<Event> start;
  bool is_open = false;
  std::map<DeviceOrdinal, uint64_t> highs;
  while (const Event* event = reader.peek()) {
    reader.play_next();
    const bool starts =
        event->kind == kind && trace.catalog.mark_name(static_cast<uint32_t>(event->extra)) == name;
    for (int index = 0; (starts || is_open) && index < devices.size(); ++index) {
      const auto device = static_cast<DeviceOrdinal>(devices[index].ordinal());
      if (const uint64_t level = ledger.figures(device).allocated;
          starts || level > highs[device]) {
        highs[device] = level;
        ledger.request_snapshot(device);
      }
    }
    if (starts) {
      start = *event;
      is_open = kind == Kind::kRegionBegin;
    } else if (start && event->kind == Kind::kRegionEnd && event->address == start->address) {
      is_open = false;
    }
  }
  return start ? std::optional(MarkedSummary{ledger.summarize(), start->time}) : std::nullopt;
}

}  // namespace vramtap::tools
