#include "tools/load/lifetime_reader.h"
#include "tools/output/export/dead_levels.h"
#include "tools/output/export/formats.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"
#include "viewers.pb.h"

namespace vramtap::tools {
namespace {

using Perfetto = viewers::PerfettoTrace;

class Tracks {
 public:
  enum Type : uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };

  explicit Tracks(const Sink& write) : write_(write) {}

  Perfetto::Track& add(uint64_t parent, const std::string& name) {
    Perfetto::Track& track = *packet().mutable_track();
    track.set_uuid(++last_track_);
    if (parent != 0) {
      track.set_parent(parent);
      track.set_name(name);
    }
    return track;
  }

  Perfetto::Event& put(uint64_t track, Type type, uint64_t time) {
    Perfetto::Packet& added = packet();
    added.set_nanoseconds(1000 * time);
    added.mutable_event()->set_type(type);
    added.mutable_event()->set_track(track);
    return *added.mutable_event();
  }

  void flush() {
    write_(batch_.SerializeAsString());
    batch_.Clear();
  }

 private:
  Perfetto::Packet& packet() {
    if (batch_.packets_size() == 4096) {
      flush();
    }
    Perfetto::Packet& added = *batch_.add_packets();
    added.set_sequence(1);
    return added;
  }

  const Sink& write_;
  Perfetto batch_;
  uint64_t last_track_ = 0;
};

// `start` is that of its process, in microseconds from the start of the run.
void add_device(const DeviceReport& device, uint64_t process, uint64_t start, Tracks& tracks) {
  const std::string gpu = device_number_text(device);
  const auto add_counter = [&](const char* name) {
    Perfetto::Track& track = tracks.add(process, gpu + " " + name);
    track.mutable_counter()->set_unit(3);
    track.mutable_counter()->set_shared_axis(gpu);
    return track.uuid();
  };
  const std::array counters = {add_counter("allocated"), add_counter("reserved"),
                               add_counter("footprint")};
  if (has_seen_uses(device)) {
    const uint64_t dead = add_counter("dead");
    for_each_dead_level(device, [&](uint64_t time, uint64_t bytes) {
      tracks.put(dead, Tracks::kCounter, start + time).set_value(static_cast<int64_t>(bytes));
    });
  }
  const uint64_t events = tracks.add(process, gpu + " events").uuid();
  const uint64_t backward = tracks.add(process, gpu + " backward").uuid();
  const auto name_of = [&](const Event& event) {
    return printable(device.catalog().mark_name(static_cast<uint32_t>(event.extra)));
  };
  struct Lane {
    uint64_t track;
    uint64_t region = 0;
  };
  std::vector<Lane> lanes;
  std::array<std::optional<uint64_t>, 3> shown;
  LifetimeReader reader(device.trace, device.figures);
  while (reader.peek() != nullptr) {
    const Event& event = reader.play_next();
    const Levels levels = reader.levels();
    const std::array<std::optional<uint64_t>, 3> now = {levels.allocated, levels.reserved,
                                                        levels.footprint};
    for (size_t index = 0; index < now.size(); ++index) {
      const std::optional<uint64_t> level = now[index];
      if (level && std::exchange(shown[index], level) != level) {
        tracks.put(counters[index], Tracks::kCounter, start + event.time)
            .set_value(static_cast<int64_t>(*level));
      }
    }
    if (event.kind == Kind::kMark) {
      tracks.put(events, Tracks::kInstant, start + event.time).set_name(name_of(event));
    } else if (event.kind == Kind::kRegionBegin) {
      // Each open region needs a track to itself, since those of several threads need not nest.
      const auto idle = std::ranges::find(lanes, uint64_t{0}, &Lane::region);
      Lane& lane = idle != lanes.end()
                       ? *idle
                       : lanes.emplace_back(Lane{tracks.add(process, gpu + " regions").uuid()});
      lane.region = event.address;
      tracks.put(lane.track, Tracks::kBegin, start + event.time).set_name(name_of(event));
    } else if (const auto lane = std::ranges::find(lanes, event.address, &Lane::region);
               event.kind == Kind::kRegionEnd && lane != lanes.end()) {
      lane->region = 0;
      tracks.put(lane->track, Tracks::kEnd, start + event.time);
    } else if (event.kind == Kind::kBackwardBegin) {
      tracks.put(backward, Tracks::kBegin, start + event.time).set_name("backward");
    } else if (event.kind == Kind::kBackwardEnd) {
      tracks.put(backward, Tracks::kEnd, start + event.time);
    }
  }
  const pb::Figure& allocated = device.figures.allocated();
  tracks.put(events, Tracks::kInstant, start + allocated.peak_time())
      .set_name("Peak: " + bytes_text(allocated.peak()));
  for (const Failure& failure : device.failures) {
    if (failure.facts->is_oom() && failure.reached_job()) {
      tracks.put(events, Tracks::kInstant, start + failure.facts->time())
          .set_name(oom_headline(failure));
    }
  }
}

}  // namespace

void write_perfetto(const Report& report, const Sink& write) {
  uint64_t first = UINT64_MAX;
  for (const ProcessReport& process : report.processes) {
    first = std::min(first, process.trace.process().start_unix_us());
  }
  Tracks tracks(write);
  std::set<int32_t> pids;
  for (const ProcessReport& process : report.processes) {
    const pb::Process& facts = process.trace.process();
    // Perfetto takes equal pids for one process, and those of several hosts may be equal.
    constexpr int32_t kBeyondPids = 1 << 23;
    int32_t pid = facts.pid();
    if (!pids.insert(pid).second) {
      pids.insert(pid = kBeyondPids + static_cast<int32_t>(pids.size()));
    }
    Perfetto::Track& track = tracks.add(0, "");
    track.mutable_process()->set_pid(pid);
    track.mutable_process()->set_name(format("{} ({} on {})", cut_to(command_text(facts), 56),
                                             process_text(process.trace), printable(facts.host())));
    const uint64_t uuid = track.uuid();
    for (const DeviceReport& device : process.devices) {
      add_device(device, uuid, facts.start_unix_us() - first, tracks);
    }
  }
  tracks.flush();
}

}  // namespace vramtap::tools
