// One process's trace, read into its definitions and its figures.
#pragma once

#include <filesystem>
#include <optional>

#include "proto/trace/reader.h"
#include "tools/load/catalog.h"

namespace vramtap::tools {

struct Trace {
  std::filesystem::path path;
  Catalog catalog;
  pb::Summary summary;
  std::optional<trace::Damage> damage;
  bool being_written = false;
  std::vector<pb::KeyframePlace> keyframes;
  std::shared_ptr<const File> file;  // of a snapshot; or if it is being written, and has keyframes

  // The last keyframe that is earlier than this; null if there is none.
  [[nodiscard]] const pb::KeyframePlace* keyframe_before(uint64_t time) const;
  // True if the events of that time were left out.
  [[nodiscard]] bool lacks_events_at(uint64_t time) const {
    return summary.thinned() && time >= summary.left_out_from() && time <= summary.left_out_to();
  }

  [[nodiscard]] const pb::Process& process() const { return catalog.process(); }
  [[nodiscard]] bool is_snapshot() const { return process().has_snapshot(); }
  [[nodiscard]] bool has_times() const {
    return !is_snapshot() || process().snapshot().has_times();
  }
  // A snapshot whose recording began late or was cut. Its peaks are lower bounds.
  [[nodiscard]] bool lacks_start() const { return process().snapshot().begins_late(); }
  [[nodiscard]] bool is_closed() const { return summary.has_end(); }
  [[nodiscard]] bool is_running() const { return being_written && !is_closed(); }
  // After a gap, any figure may be wrong: a block that seems to be alive may have been freed.
  [[nodiscard]] bool has_gap() const { return summary.lost_events() != 0; }
  // Nothing can be diagnosed or replayed then.
  [[nodiscard]] bool lacks_events() const {
    return has_gap() || process().snapshot().is_inconsistent();
  }
  [[nodiscard]] bool may_have_wrong_peaks() const {
    return lacks_events() || process().snapshot().has_unknown_settings();
  }
  // A snapshot whose entries, or whose blocks' sizes, do not lead to its dump.
  [[nodiscard]] bool has_estimated_peaks() const { return is_snapshot() && may_have_wrong_peaks(); }
  [[nodiscard]] bool is_complete() const {
    return is_closed() && !damage && !may_have_wrong_peaks() && !lacks_start();
  }
  [[nodiscard]] bool exited_with_zero() const {
    return summary.end().how() == pb::End::EXIT && summary.end().code() == 0;
  }
  // If its end was not seen, it ended neither badly nor well.
  [[nodiscard]] bool ended_badly() const {
    return summary.end().how() != pb::End::UNKNOWN && !ended_well();
  }
  [[nodiscard]] bool ended_well() const {
    return exited_with_zero() || summary.end().how() == pb::End::EXEC;
  }
};

// An empty one if the summary has no such device.
const pb::DeviceSummary& device_in(const pb::Summary& summary, uint32_t ordinal);

enum class Reading : uint8_t {
  kWhole,  // checks every chunk
  kQuick,  // skips the events, if the file was closed or is still being written
};

// The file may be a snapshot. If it has events after its last summary, the summary is brought up to
// date. Throws trace::Error if nothing at all can be read.
Trace load_trace(const std::filesystem::path& path, Reading reading);

}  // namespace vramtap::tools
