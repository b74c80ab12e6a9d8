// A what-if is a function from lifetimes to lifetimes, and the model gives its need.
#include "catch.h"
#include "run_of_events.h"
#include "tools/predict/log_recorder.h"

namespace vramtap::tools {
namespace {

// In MiB, each in a segment of its own: a takes 100, b takes 200, c takes 300; then all are freed.
uint64_t peak_mib_with(const Change& change) {
  std::vector<Event> events;
  for (const Kind kind : {Kind::kSegmentGain, Kind::kBlockAllocate, Kind::kBlockFree}) {
    for (const uint64_t number : {1, 2, 3}) {
      events.push_back(in_pytorch(kind, number << 32, number * 100 * kMiB));
    }
  }
  const RunOfEvents run({}, events);
  const ReplayLog log = record_log(*devices_of(run.report).at(0), 1000, change);
  return try_cap(log, log.settings, CapScope::kPool, kUnlimited).allocated_peak / kMiB;
}

// Changes the block of this size, and leaves the others.
Change for_block_of(uint64_t mib, const std::function<std::vector<Lifetime>(Lifetime)>& change) {
  return [=](const Lifetime& life) {
    return life.size == mib * kMiB ? change(life) : std::vector{life};
  };
}

}  // namespace

TEST_CASE("a change that keeps each lifetime changes nothing") {
  CHECK(peak_mib_with({}) == 600);
  CHECK(peak_mib_with([](const Lifetime& life) { return std::vector{life}; }) == 600);
}

TEST_CASE("a change can resize a block, or drop it") {
  CHECK(peak_mib_with(for_block_of(200, [](Lifetime life) {
          life.size /= 2;
          return std::vector{life};
        })) == 500);
  CHECK(peak_mib_with(for_block_of(200, [](const Lifetime&) { return std::vector<Lifetime>{}; })) ==
        400);
}

TEST_CASE("a block that ends right after another's birth is there beside it") {
  CHECK(peak_mib_with(for_block_of(100, [](Lifetime life) {
          life.death = Moment{.sequence = life.birth.sequence + 2};
          return std::vector{life};
        })) == 600);
}

TEST_CASE("a change can free a block early, and make it again later") {
  const auto freed_at_once = [](Lifetime life) {
    life.death = life.birth;
    return life;
  };
  CHECK(peak_mib_with(for_block_of(
            100, [&](const Lifetime& life) { return std::vector{freed_at_once(life)}; })) == 500);
  const auto made_again_after = [&](uint64_t births) {
    return for_block_of(100, [=](Lifetime life) {
      const Lifetime first = freed_at_once(life);
      life.birth.sequence += births;
      return std::vector{first, life};
    });
  };
  CHECK(peak_mib_with(made_again_after(2)) == 600);
  CHECK(peak_mib_with(made_again_after(3)) == 500);  // by then the original has died
}

}  // namespace vramtap::tools
