#include "tools/compare/diff.h"

#include "catch.h"
#include "run_of_events.h"

namespace vramtap::tools {

// The pool maps more pages in the later run, but makes the same two blocks.
TEST_CASE("the pages that a pool maps are not counted as its blocks") {
  const auto events_with = [](uint64_t pages, bool frees_first) {
    std::vector<Event> events;
    for (uint64_t page = 1; page <= pages; ++page) {
      Event handle = in_pytorch(Kind::kHandleCreate, 0, kSegmentBytes, flag::kBacking);
      Event mapping = in_pytorch(Kind::kMap, page * kSegmentBytes, kSegmentBytes);
      handle.extra = mapping.extra = page;
      events.insert(events.end(), {handle, mapping,
                                   in_pytorch(Kind::kSegmentGain, mapping.address, kSegmentBytes,
                                              flag::kExpandable)});
    }
    events.push_back(in_pytorch(Kind::kBlockAllocate, kSegmentBytes, 512));
    if (frees_first) {
      events.push_back(in_pytorch(Kind::kBlockFree, kSegmentBytes, 512));
    }
    events.push_back(in_pytorch(Kind::kBlockAllocate, kSegmentBytes + 512, 512));
    return events;
  };
  const RunOfEvents before({}, events_with(1, true));
  const RunOfEvents after({}, events_with(3, false));
  const Diff diff = compare(before.report, after.report, std::nullopt);
  CHECK(diff.pairs.at(0).sites.at(0).changes == std::vector{ChangeKind::kHeldLonger});
}

}  // namespace vramtap::tools
