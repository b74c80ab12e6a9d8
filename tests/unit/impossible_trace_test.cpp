// Traces whose checksums hold, but whose contents no job could have made.
#include "catch.h"
#include "proto/trace/writer.h"
#include "scratch_folder.h"
#include "tools/compare/diff.h"
#include "tools/replay/fit.h"
#include "value_of.h"

namespace vramtap {
namespace {

constexpr uint64_t kSegmentBytes = 2 << 20;

// With no summary, so that the figures come from the events.
class ImpossibleRun {
 public:
  ImpossibleRun(const pb::Definitions& definitions, const std::vector<Event>& events) {
    trace::Writer writer(folder_.path(), {});
    writer.write(definitions);
    writer.write(events);
    run_ = analysis::load_run({writer.path()}, analysis::Reading::kWhole);
    report = analysis::build_report(run_, {});
  }

  const analysis::Need& replayed_need() {
    replay::fit_run(report, std::nullopt, {});
    return report.processes.at(0).devices.at(0).need;
  }

  analysis::Report report;

 private:
  test::ScratchFolder folder_;
  analysis::Run run_;
};

Event in_pytorch(Kind kind, uint64_t address, uint64_t size, uint8_t flags = 0) {
  return {.address = address,
          .size = size,
          .kind = kind,
          .device = 0,
          .pool = PoolId::kPytorch,
          .flags = flags};
}

TEST_CASE("a segment that runs past the last address is replayed") {
  ImpossibleRun run({}, {in_pytorch(Kind::kSegmentGain, kSegmentBytes, kSegmentBytes),
                         in_pytorch(Kind::kBlockTake, kSegmentBytes, 512),
                         in_pytorch(Kind::kSegmentGain, UINT64_MAX - 10, kSegmentBytes)});
  CHECK(test::value_of(run.replayed_need().audit).requests == 1);
}

TEST_CASE("a card of any size has room for an expandable segment") {
  pb::Definitions definitions;
  definitions.add_devices()->set_total(UINT64_MAX / 9 * 8);
  ImpossibleRun run(
      definitions, {in_pytorch(Kind::kSegmentGain, kSegmentBytes, kSegmentBytes, flag::kExpandable),
                    in_pytorch(Kind::kBlockTake, kSegmentBytes, 512)});
  CHECK(test::value_of(run.replayed_need().audit).replayed_peak == kSegmentBytes);
}

TEST_CASE("a change of 2^63 bytes is the largest in a diff") {
  constexpr uint64_t kHalfOfAll = uint64_t{1} << 63;
  pb::Definitions definitions;
  for (const uint32_t id : {1, 2}) {
    pb::String& name = *definitions.add_strings();
    name.set_id(id);
    name.set_text("step" + std::to_string(id));
    pb::Location& location = *definitions.add_locations();
    location.set_id(id);
    location.set_python(true);
    location.add_frames()->set_function(id);
    location.mutable_frames(0)->set_file(id);
    pb::Chain& chain = *definitions.add_chains();
    chain.set_id(id);
    chain.add_locations(id);
    pb::Stack& stack = *definitions.add_stacks();
    stack.set_id(id);
    stack.set_python_chain(id);
  }
  const auto allocation = [](uint32_t id, uint64_t size) {
    return Event{
        .address = id, .size = size, .stack = StackId{id}, .kind = Kind::kAllocate, .device = 0};
  };
  const ImpossibleRun before(definitions, {allocation(1, 512)});
  const ImpossibleRun after(definitions, {allocation(1, 1024), allocation(2, kHalfOfAll)});
  const analysis::Diff diff = analysis::compare(before.report, after.report, std::nullopt);
  REQUIRE(diff.pairs.at(0).sites.size() == 2);
  CHECK(diff.pairs[0].sites[0].after.bytes == kHalfOfAll);
}

}  // namespace
}  // namespace vramtap
