#include "tools/load/trace.h"

#include <algorithm>

#include "tools/load/catch_up.h"
#include "tools/load/lifetime_reader.h"
#include "tools/load/snapshot/import.h"

namespace vramtap::tools {
namespace {

// Takes the reader that gave the definitions, so that it sees no event that is newer than they are.
pb::Summary rebuild_summary(trace::Reader& reader, Trace& trace) {
  LifetimeReader player(trace.catalog);
  ledger::Ledger& ledger = player.ledger();
  uint64_t time = 0;
  std::optional<std::pair<uint64_t, uint64_t>> left_out;
  const auto play = [&](std::span<const Event> events) {
    std::ranges::for_each(events, [&](const Event& event) { time = player.play(event).time; });
  };
  // A thinned trace that was cut before its first summary shows it only by a keyframe.
  const auto restart = [&](const pb::KeyframePlace& place) {
    if (const std::optional<trace::Keyframe> keyframe =
            place.events() != ledger.events() && !left_out ? reader.unpack_keyframe()
                                                           : std::nullopt) {
      ledger.restart_from(*keyframe);
      left_out = {time, place.time()};
    }
  };
  const std::optional<trace::Damage> damage =
      reader.read_all({.on_events = play, .on_keyframe = restart});
  trace.damage = trace.damage ? trace.damage : damage;
  pb::Summary summary = ledger.summarize();
  if (left_out) {
    summary.set_thinned(true);
    summary.set_left_out_from(left_out->first);
    summary.set_left_out_to(left_out->second);
  }
  return summary;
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

void take_live_summary(trace::Reader& reader, Trace& trace) {
  reader.read_live({.on_summary = [&](pb::Summary& live) {
    if (live.time() >= trace.summary.time()) {
      live.set_thinned(live.thinned() || trace.summary.thinned());
      trace.summary = std::move(live);
    }
  }});
}

// Playing every event gives every part of a summary, but takes too long in a long trace.
void update_summary(trace::Reader& reader, Trace& trace) {
  constexpr uint64_t kMostEventsPlayed = 2'000'000;
  if (trace.keyframes.empty() ||
      (!trace.summary.thinned() && trace.keyframes.back().events() < kMostEventsPlayed)) {
    trace.summary = rebuild_summary(reader, trace);
    return;
  }
  take_live_summary(reader, trace);
  if (trace.summary.events() < trace.keyframes.front().events()) {
    trace.summary = rebuild_summary(reader, trace);
  } else {
    catch_up(trace);
  }
}

// Format 1 stopped keeping events, and does not say when.
void find_end_of_events(trace::Reader& reader, pb::Summary& summary) {
  reader.read_all({.on_events = [&](std::span<const Event> events) {
    summary.set_left_out_from(events.empty() ? summary.left_out_from() : events.back().time + 1);
  }});
}

}  // namespace

const pb::KeyframePlace* Trace::keyframe_before(uint64_t time) const {
  const auto found = std::find_if(keyframes.rbegin(), keyframes.rend(),
                                  [&](const pb::KeyframePlace& one) { return one.time() < time; });
  return found != keyframes.rend() ? &*found : nullptr;
}

const pb::DeviceSummary& device_in(const pb::Summary& summary, uint32_t ordinal) {
  const auto found = std::ranges::find(summary.devices(), ordinal, &pb::DeviceSummary::ordinal);
  return found != summary.devices().end() ? *found : pb::DeviceSummary::default_instance();
}

Trace load_trace(const std::filesystem::path& path, Reading reading) {
  const std::shared_ptr<const File> imported = import_snapshot(path);
  trace::Reader reader(path, imported);
  Trace trace{.path = path, .being_written = !imported && reader.is_being_written()};
  bool summary_is_current = true;
  const trace::Visitor visitor{
      .on_definitions = [&](pb::Definitions& definitions) { trace.catalog.add(definitions); },
      .on_summary =
          [&](pb::Summary& summary) {
            trace.summary = std::move(summary);
            summary_is_current = true;
          },
      .on_event_chunk = [&] { summary_is_current = false; },
      .on_keyframe = [&](const pb::KeyframePlace& place) { trace.keyframes.push_back(place); }};

  const auto start_again = [&] {
    trace.catalog = {};
    trace.summary = {};
    trace.keyframes.clear();
    return true;
  };
  const bool is_read = reading == Reading::kQuick &&
                       (reader.read_indexed(visitor) ||
                        (trace.being_written && start_again() && reader.read_live(visitor)));
  if (!is_read && start_again()) {
    trace.damage = reader.read_all(visitor);
  }
  if (trace.summary.thinned() && trace.summary.events() == 0) {  // of format 1
    if (!trace.is_closed()) {
      take_live_summary(reader, trace);
    }
    if (!is_read) {
      find_end_of_events(reader, trace.summary);
    }
    trace.summary.set_left_out_to(UINT64_MAX);
  }
  trace.file = trace.being_written && !trace.keyframes.empty() ? reader.file() : imported;
  if (!trace.catalog.has_process()) {
    throw trace::Error(path.string() +
                       " is cut or damaged before its first record, so there is nothing to read. "
                       "Copy it again, or trace the job again.");
  }
  if (!summary_is_current) {
    update_summary(reader, trace);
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

}  // namespace vramtap::tools
