// The requests that failed, and what became of the job after each.
#pragma once

#include <vector>

#include "tools/attribute/places.h"
#include "tools/load/trace.h"

namespace vramtap::tools {

enum class Outcome : uint8_t {
  kFatal,      // the job did no more work, and ended badly
  kCaught,     // the job went on, or ended well
  kRecovered,  // the pool or the framework dealt with it, and the job never knew
  kUndecided,  // the job is still running, and has done nothing since
};

struct Failure {
  const pb::Failure* facts;
  const Place* place;
  const pb::Shape* shape;
  Outcome outcome;
  const pb::Snapshot* snapshot;  // null if it was not kept
  std::string_view module;       // empty if unknown
  const Trace* trace;

  [[nodiscard]] bool reached_job() const { return outcome != Outcome::kRecovered; }
};

// In order of time.
std::vector<Failure> failures_of(const Trace& trace, Places& places);

// The latest OOM that reached the job, or else the latest of any. Null if there is none.
const Failure* latest_oom(const std::vector<Failure>& failures);

}  // namespace vramtap::tools
