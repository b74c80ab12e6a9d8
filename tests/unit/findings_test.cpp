// The diagnosis of recorded runs.
#include "catch.h"
#include "tools/output/text/advice.h"

namespace vramtap::tools {
namespace {

// A recorded run without its requested sizes, as on PyTorch 2.0 and 2.1. `halves_growth` is added
// to each 16-bit block.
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
    const auto* dead = std::get_if<DeadMemory>(&one);
    const auto is_wanted = [](const auto& known) {
      return std::holds_alternative<Wanted>(as_finding(known));
    };
    return std::holds_alternative<Wanted>(one) ||
           (dead != nullptr && std::ranges::any_of(dead->known_as, is_wanted));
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

// The driver refused 58 MiB with 59.6 MiB free, and next to nothing was cached.
TEST_CASE("no setting is said to avert an OOM that the replay does not repeat") {
  const Run run = load_run({FIXTURES "/format-2/conv_net-oom"}, Reading::kWhole);
  const Report report = build_report(run, {}, ReplayDepth::kFit);
  const std::vector<SettingsWhatIf>& what_ifs = report.processes.at(0).devices.at(0).need.what_ifs;
  REQUIRE_FALSE(what_ifs.empty());
  for (const SettingsWhatIf& what_if : what_ifs) {
    CHECK_FALSE(what_if.averts_oom.has_value());
  }
}

}  // namespace vramtap::tools
