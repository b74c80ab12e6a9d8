// Traces whose checksums hold, but whose contents no job could have made.
#include "catch.h"
#include "run_of_events.h"
#include "tools/compare/diff.h"
#include "value_of.h"

namespace vramtap {
namespace {

TEST_CASE("a segment that runs past the last address is replayed") {
  RunOfEvents run({}, {in_pytorch(Kind::kSegmentGain, kSegmentBytes, kSegmentBytes),
                       in_pytorch(Kind::kBlockAllocate, kSegmentBytes, 512),
                       in_pytorch(Kind::kSegmentGain, UINT64_MAX - 10, kSegmentBytes)});
  CHECK(test::value_of(run.replayed_need().audit).requests == 1);
}

TEST_CASE("a card of any size has room for an expandable segment") {
  pb::Definitions definitions;
  definitions.add_devices()->set_total(UINT64_MAX / 9 * 8);
  RunOfEvents run(definitions,
                  {in_pytorch(Kind::kSegmentGain, kSegmentBytes, kSegmentBytes, flag::kExpandable),
                   in_pytorch(Kind::kBlockAllocate, kSegmentBytes, 512)});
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
  const RunOfEvents before(definitions, {allocation(1, 512)});
  const RunOfEvents after(definitions, {allocation(1, 1024), allocation(2, kHalfOfAll)});
  const tools::Diff diff = tools::compare(before.report, after.report, std::nullopt);
  REQUIRE(diff.pairs.at(0).sites.size() == 2);
  CHECK(diff.pairs[0].sites[0].after.bytes == kHalfOfAll);
}

}  // namespace
}  // namespace vramtap
