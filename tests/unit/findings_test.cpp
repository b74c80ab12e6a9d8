// Findings on a PyTorch that does not tell what was requested, as 2.0 and 2.1 do not.
#include "catch.h"
#include "tools/report/report.h"

namespace vramtap::tools {
namespace {

// A recorded run, without its requested sizes. `halves_growth` is added to each 16-bit block.
template <class Wanted>
bool finds_without_requests(const std::string& fixture, uint64_t halves_growth = 0) {
  Run run = load_run({FIXTURES "/format-2/" + fixture}, Reading::kWhole);
  Trace& trace = run.traces.at(0);
  for (pb::Block& block : *trace.summary.mutable_devices(0)->mutable_at_peak()->mutable_blocks()) {
    block.clear_requested();
    const pb::Shape* shape = trace.catalog.shape(block.shape());
    block.set_size(block.size() +
                   (shape != nullptr && shape->item_bytes() == 2 ? halves_growth : 0));
  }
  const Report report = build_report(run, {}, ReplayDepth::kFit);
  return std::ranges::any_of(report.processes.at(0).devices.at(0).findings, [](const Finding& one) {
    return std::holds_alternative<Wanted>(one);
  });
}

}  // namespace

TEST_CASE("without requested sizes, a checkpoint that is there twice is found") {
  CHECK(finds_without_requests<DuplicateLoad>("checkpoint_twice-faulty"));
  CHECK_FALSE(finds_without_requests<DuplicateLoad>("checkpoint_twice-healthy"));
}

TEST_CASE("without requested sizes, an upcast copy still needs an original of half its size") {
  CHECK(finds_without_requests<UpcastCopy>("upcast_logits-faulty"));
  CHECK_FALSE(finds_without_requests<UpcastCopy>("upcast_logits-faulty", 512));
}

}  // namespace vramtap::tools
