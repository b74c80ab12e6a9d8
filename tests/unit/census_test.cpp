#include "proto/ring/census.h"

#include "catch.h"
#include "collector/census/retainer_finder.h"
#include "collector/census/schedule.h"

namespace vramtap::collector {
namespace {

using ring::EdgeKind;
using ring::NodeKind;

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kSecond = 1'000'000;

// Plays an hour of a job that allocates 10,000 times a second. Returns the time of each census.
template <class Allocated>
std::vector<uint64_t> censuses_in_an_hour(Allocated allocated, pb::Censuses& so_far) {
  CensusSchedule schedule;
  std::vector<uint64_t> times;
  for (uint64_t time = 0; time < 3600 * kSecond; time += 2000) {
    if (const uint32_t request =
            schedule.next_request({time, allocated(time), time / 100}, so_far)) {
      times.push_back(time);
      so_far.set_count(times.size());
      so_far.set_pause(so_far.pause() +
                       (request == ring::census_request::kAllObjects ? 200'000 : 50'000));
    }
  }
  return times;
}

// A list in a global of __main__, with one array at `address`.
std::string census_of(uint64_t address, std::string_view variable) {
  const std::string names = std::string("\0__main__\0", 10).append(variable) + '\0';
  const ring::CensusNode nodes[] = {{.name = 1, .kind = NodeKind::kGlobals, .is_users = 1},
                                    {.kind = NodeKind::kCollection},
                                    {.address = address, .kind = NodeKind::kBuffer}};
  const ring::CensusEdge edges[] = {{0, 1, 10, EdgeKind::kVariable}, {1, 2, 0, EdgeKind::kUnnamed}};
  const ring::CensusHead head{3, 2, static_cast<uint32_t>(names.size()),
                              ring::Coverage::kAllObjects};
  const auto text = [](const auto& plain) {
    return std::string(reinterpret_cast<const char*>(&plain), sizeof plain);
  };
  return text(head) + text(nodes) + text(edges) + names;
}

struct Collector {
  pb::Definitions definitions;
  RetainerFinder finder{definitions};
  ledger::Ledger ledger;

  void allocate(uint64_t time, uint64_t address) {
    ledger.apply(
        {.time = time, .address = address, .size = kMiB, .kind = Kind::kAllocate, .device = 0});
  }
  void take(const std::string& census, uint64_t began, uint64_t ended) {
    finder.add_part(1, census);
    finder.end_parts();
    const Event end{.time = ended, .size = ended - began, .kind = Kind::kCensus};
    for (const Event& change : finder.changes_at(end, ledger)) {
      ledger.apply(change);
    }
    ledger.apply(end);
  }
  [[nodiscard]] std::string variable_in(const pb::Snapshot& snapshot) const {
    const uint32_t id = snapshot.blocks(0).retainer();
    return id != 0 ? definitions.retainers(static_cast<int>(id) - 1).steps(0) : "";
  }
  [[nodiscard]] std::string variable_now() const {
    return variable_in(ledger.summarize().devices(0).at_end());
  }
};

TEST_CASE("an hour of growth pauses a job for under a thousandth of it, and is seen to its end") {
  pb::Censuses so_far;
  const std::vector<uint64_t> times =
      censuses_in_an_hour([](uint64_t time) { return 1000 * time + 1; }, so_far);
  // The job's own: three OOMs, two in an early step, and one at exit.
  CHECK(so_far.pause() + 4 * kSecond / 5 + 2 * kSecond / 20 < 3600 * kSecond / 1000);
  CHECK(times.back() > 1800 * kSecond);
}

TEST_CASE("a steady job has no census after its warm-up") {
  pb::Censuses so_far;
  const auto saw_tooth = [](uint64_t time) { return 900 * kMiB + time % 30'000 * 20'000; };
  CHECK(censuses_in_an_hour(saw_tooth, so_far).back() < 10 * kSecond);
}

TEST_CASE("a block that is newer than a census does not get the retainer of its address") {
  Collector collector;
  collector.allocate(15, 4 * kMiB);
  collector.take(census_of(4 * kMiB, "earlier"), 10, 20);
  CHECK(collector.variable_now().empty());
  collector.take(census_of(4 * kMiB + 512, "inside"), 30, 40);
  CHECK(collector.variable_now() == "inside");
}

TEST_CASE("a census that a later one has overtaken changes nothing") {
  Collector collector;
  collector.allocate(1, 4 * kMiB);
  collector.take(census_of(4 * kMiB, "later"), 20, 30);
  collector.take(census_of(4 * kMiB, "earlier"), 10, 40);
  CHECK(collector.variable_now() == "later");
}

TEST_CASE("the peak keeps the retainer that the first census after it saw") {
  Collector collector;
  collector.allocate(1, 4 * kMiB);
  collector.take(census_of(4 * kMiB, "first"), 10, 20);
  collector.take(census_of(4 * kMiB, "second"), 30, 40);
  CHECK(collector.variable_in(collector.ledger.summarize().devices(0).at_peak()) == "first");
  CHECK(collector.variable_now() == "second");
}

TEST_CASE("a census that is cut anywhere is ignored") {
  Collector collector;
  collector.allocate(1, 4 * kMiB);
  const std::string whole = census_of(4 * kMiB, "kept");
  for (size_t size = 0; size < whole.size(); ++size) {
    collector.take(whole.substr(0, size), 10, 20);
  }
  CHECK(collector.variable_now().empty());
}

}  // namespace
}  // namespace vramtap::collector
