// A ledger that starts from a keyframe must go on as one that has seen every event.
#include <algorithm>

#include "catch.h"
#include "collector/ledger/claims.h"
#include "collector/ledger/ledger.h"
#include "random_job.h"

namespace vramtap::ledger {
namespace {

std::vector<Event> settled_events(uint64_t seed) {
  std::vector<Event> events;
  Claims claims([&](const Event& event) { events.push_back(event); });
  std::ranges::for_each(test::run_random_job(seed, 900).events,
                        [&](const Event& event) { claims.add(event); });
  claims.settle_all();
  return events;
}

// Blocks with their sizes, stacks, times and phases; segments; and the current figures.
std::vector<std::vector<uint64_t>> what_is_alive(const Ledger& ledger) {
  std::vector<std::vector<uint64_t>> all;
  const pb::Summary summary = ledger.summarize();
  for (const pb::DeviceSummary& device : summary.devices()) {
    for (const pb::Block& block : device.at_end().blocks()) {
      all.push_back({device.ordinal(), block.address(), block.size(), block.stack(), block.pool(),
                     block.born(), block.born_phase()});
    }
    for (const pb::Segment& segment : device.at_end().segments()) {
      all.push_back({device.ordinal(), segment.address(), segment.size(), segment.pool()});
    }
    all.push_back({device.ordinal(), device.allocated().current(), device.reserved().current(),
                   device.pinned().current(), device.managed().current(),
                   device.imported().current()});
  }
  std::ranges::sort(all);
  return all;
}

void require_same(const Ledger& restarted, const Ledger& whole) {
  std::vector<std::vector<uint64_t>> differences;
  std::ranges::set_symmetric_difference(what_is_alive(restarted), what_is_alive(whole),
                                        std::back_inserter(differences));
  CAPTURE(differences);
  REQUIRE(differences.empty());
}

TEST_CASE("after a keyframe, the same memory is alive however many events were left out") {
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    CAPTURE(seed);
    const std::vector<Event> events = settled_events(seed);
    const size_t head = seed % 3 == 0 ? 0 : seed * 7 % 300;
    size_t tail = 400 + seed;
    // A failed release is taken back by its thread's next event, which a keyframe cannot know.
    while (std::any_of(&events[tail], &events[tail + 20],
                       [](const Event& event) { return event.kind == Kind::kRetract; }) &&
           tail + 21 < events.size()) {
      ++tail;
    }
    Ledger whole;
    Ledger restarted;
    for (size_t index = 0; index < events.size(); ++index) {
      if (index == tail) {
        restarted.restart_from(whole.keyframe());
        require_same(restarted, whole);
      }
      whole.apply(events[index]);
      if (index < head || index >= tail) {
        restarted.apply(events[index]);
      }
    }
    require_same(restarted, whole);
    REQUIRE(restarted.failure_count() == whole.failure_count());
    REQUIRE(restarted.events() == events.size());
  }
}

}  // namespace
}  // namespace vramtap::ledger
