// Last uses against a plain list of lifetimes, the schedule of watching, and overhead's owners.
#include <random>

#include "catch.h"
#include "collector/ledger/ledger.h"
#include "collector/uses/schedule.h"

namespace vramtap::ledger {
namespace {

// Plays random events, and notes for each block the steps from its birth to its last possible use.
class RandomUses {
 public:
  explicit RandomUses(uint32_t seed) : random_(seed) {
    apply({.size = static_cast<uint64_t>(Watch::kOn), .kind = Kind::kWatch});
    for (step_ = 0; step_ < 300; ++step_) {
      const uint32_t choice = random_() % 100;
      if (choice < 30 || live_.empty()) {
        allocate();
      } else if (choice < 55) {
        free(random_() % live_.size());
      } else if (choice < 98) {
        use(blocks_[live_[random_() % live_.size()]]);
      } else {
        use_unseen();
      }
    }
    for (const size_t index : live_) {
      end(blocks_[index]);
    }
  }

  [[nodiscard]] uint64_t expected_peak() const {
    uint64_t peak = 0;
    for (const Block& newest : blocks_) {
      uint64_t needed = 0;
      for (const Block& block : blocks_) {
        needed += block.born <= newest.born && newest.born <= block.needed_until ? block.size : 0;
      }
      peak = std::max(peak, needed);
    }
    return peak;
  }

  Ledger ledger;

 private:
  struct Block {
    uint64_t address;
    uint64_t size;
    int born;
    int needed_until;
    bool was_used = false;
  };

  void apply(Event event) {
    event.device = 0;
    event.pool = PoolId::kPytorch;
    ledger.apply(event);
  }
  void allocate() {
    live_.push_back(blocks_.size());
    const Block& block =
        blocks_.emplace_back(Block{(blocks_.size() + 1) << 20, 1 + random_() % 1000, step_, step_});
    apply({.address = block.address, .size = block.size, .kind = Kind::kBlockAllocate});
  }
  void end(Block& block) const { block.needed_until = block.was_used ? block.needed_until : step_; }
  void free(size_t place) {
    Block& block = blocks_[live_[place]];
    end(block);
    apply({.address = block.address, .kind = Kind::kBlockFree});
    live_.erase(live_.begin() + static_cast<ptrdiff_t>(place));
  }
  void use(Block& block) {
    block.was_used = true;
    block.needed_until = step_;
    apply({.address = block.address + block.size - 1, .kind = Kind::kUsed});
  }
  void use_unseen() {
    for (const size_t index : live_) {
      blocks_[index].needed_until = step_;
    }
    apply({.kind = Kind::kUnseenUse});
  }

  std::mt19937 random_;
  std::vector<Block> blocks_;
  std::vector<size_t> live_;
  int step_ = 0;
};

// Returns how many of a job's launches were watched.
uint64_t launches_watched(uint64_t seconds, uint64_t per_second,
                          uint64_t peak_gain_per_second = 0) {
  constexpr uint64_t kLooksPerSecond = 100;
  collector::WatchSchedule schedule;
  uint64_t watched = 0;
  for (uint64_t look = 0; look < seconds * kLooksPerSecond; ++look) {
    const uint64_t peak = 1 + look * look * peak_gain_per_second;
    const bool is_on = schedule.next(look * 1'000'000 / kLooksPerSecond, peak) != Watch::kOff;
    const uint64_t launches = is_on ? per_second / kLooksPerSecond : 0;
    schedule.count_launches(static_cast<int64_t>(launches));
    watched += launches;
  }
  return watched;
}

Event overhead_call(uint64_t bytes, OverheadCause cause, uint64_t limit = 0) {
  return {.address = limit, .size = bytes, .extra = static_cast<uint64_t>(cause)};
}

std::vector<uint64_t> owned_bytes(const OverheadOwners& owners) {
  pb::DeviceSummary summary;
  owners.write(summary);
  std::vector<uint64_t> bytes;
  for (const pb::OverheadOwner& owner : summary.overhead_owners()) {
    bytes.push_back(owner.bytes());
  }
  return bytes;
}

}  // namespace

TEST_CASE("the peak if freed is that of the lifetimes cut at their last uses") {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    const RandomUses job(seed);
    REQUIRE(job.ledger.summarize().devices(0).uses().peak_if_freed() == job.expected_peak());
  }
}

TEST_CASE("a short job, or one with few launches, is watched whole") {
  CHECK(launches_watched(10, 100'000) == 1'000'000);
  CHECK(launches_watched(3600, 400) == uint64_t{3600} * 400);
}

// At 2.5 µs each, 1% of ten minutes would be 2.4 million. tests/bench/uses.py counts on the first.
TEST_CASE("few launches are watched in ten minutes, and more later") {
  CHECK(launches_watched(600, 200'000) < 1'450'000);
  CHECK(launches_watched(600, 200'000, 1) < 2'000'000);
  CHECK(launches_watched(1800, 200'000) > 1'600'000);
}

TEST_CASE("a peak that is much higher than any watched starts a stretch") {
  collector::WatchSchedule schedule;
  while (schedule.next(0, 1000) != Watch::kOff) {
    schedule.count_launches(1000);
  }
  CHECK(schedule.next(0, 1050) == Watch::kOff);
  CHECK(schedule.next(0, 1200) == Watch::kOn);
}

TEST_CASE("exposed ranges merge, and never forget an address") {
  AddressRanges ranges;
  ranges.add(100, 10);
  ranges.add(120, 10);
  CHECK(ranges.overlaps(90, 11));
  CHECK_FALSE(ranges.overlaps(110, 10));
  ranges.add(105, 20);
  CHECK(ranges.covers(100, 30));
  for (uint64_t index = 1; index < 100'000; ++index) {
    ranges.add(index * 1000, 1);
  }
  CHECK(ranges.covers(100, 30));
  CHECK(ranges.overlaps(99'999'000, 1));
}

TEST_CASE("a call owns only overhead that the samples confirm") {
  OverheadOwners owners;
  owners.add_call(overhead_call(400, OverheadCause::kFirstLaunch));  // a neighbour's context
  owners.add_sample(500);
  owners.add_call(overhead_call(450, OverheadCause::kCodeLoad));  // a neighbour's allocation
  owners.add_sample(510);
  CHECK(owned_bytes(owners).empty());

  owners.add_call(overhead_call(90, OverheadCause::kGraph));
  owners.add_sample(610);
  owners.add_sample(510);
  owners.add_call(overhead_call(90, OverheadCause::kGraph));  // in the place of the first
  owners.add_sample(610);
  CHECK(owned_bytes(owners) == std::vector<uint64_t>{90});
}

}  // namespace vramtap::ledger
