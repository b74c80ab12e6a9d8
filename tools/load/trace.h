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

  [[nodiscard]] const pb::Process& process() const { return catalog.process(); }
  [[nodiscard]] bool is_closed() const { return summary.has_end(); }
  [[nodiscard]] bool is_running() const { return being_written && !is_closed(); }
  // After a gap, any figure may be wrong: a block that seems to be alive may have been freed.
  [[nodiscard]] bool has_gap() const { return summary.lost_events() != 0; }
  [[nodiscard]] bool is_complete() const { return is_closed() && !damage && !has_gap(); }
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

// If the file has events after its last summary, the summary is rebuilt from the events. Throws
// trace::Error if nothing at all can be read.
Trace load_trace(const std::filesystem::path& path, Reading reading);

// A summary whose devices have `at_mark`: what was alive at a mark, or at the peak of a region.
struct MarkedSummary {
  pb::Summary summary;
  uint64_t since;  // the time of the mark, or of the region's start
};
// For the last mark or region of that name. `kind` is kMark or kRegionBegin.
std::optional<MarkedSummary> summary_at(const Trace& trace, Kind kind, std::string_view name);

}  // namespace vramtap::tools
