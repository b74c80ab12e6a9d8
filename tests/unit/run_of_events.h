#pragma once

#include "proto/trace/writer.h"
#include "scratch_folder.h"
#include "tools/compare/fit.h"

namespace vramtap {

inline constexpr uint64_t kSegmentBytes = 2 << 20;

// A trace with no summary, so that the figures come from the events.
class RunOfEvents {
 public:
  RunOfEvents(const pb::Definitions& definitions, const std::vector<Event>& events) {
    trace::Writer writer(folder_.path(), {});
    writer.write(definitions);
    writer.write(events);
    run_ = tools::load_run({writer.path()}, tools::Reading::kWhole);
    report = tools::build_report(run_, {}, tools::ReplayDepth::kFit);
  }

  const tools::Need& replayed_need() {
    tools::fit_run(report, std::nullopt);
    return report.processes.at(0).devices.at(0).need;
  }

  tools::Report report;

 private:
  test::ScratchFolder folder_;
  tools::Run run_;
};

inline Event in_pytorch(Kind kind, uint64_t address, uint64_t size, uint8_t flags = 0) {
  return {.address = address,
          .size = size,
          .kind = kind,
          .device = 0,
          .pool = PoolId::kPytorch,
          .flags = flags};
}

}  // namespace vramtap
