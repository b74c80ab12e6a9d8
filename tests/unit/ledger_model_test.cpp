// Claims feeding a Ledger, as in the collector, on traces that nobody wrote by hand.
#include <algorithm>
#include <array>
#include <random>

#include "catch.h"
#include "collector/ledger/claims.h"
#include "collector/ledger/ledger.h"
#include "random_job.h"

namespace vramtap::test {
namespace {

void add_figure(Facts& facts, const std::string& name, const pb::Figure& figure) {
  if (figure.peak() != 0 || figure.current() != 0) {
    facts.insert(figure_fact(name, figure.current(), figure.peak(), figure.peak_time()));
  }
}

void add_snapshot(Facts& facts, const std::string& when, const pb::Snapshot& snapshot) {
  facts.insert(totals_fact(when, snapshot.time(), snapshot.allocated(), snapshot.reserved()));
  for (const pb::Block& block : snapshot.blocks()) {
    const BlockFact fact{.stack = block.stack(),
                         .address = block.stack() >= kFirstVirtualStack ? 0 : block.address(),
                         .size = block.size(),
                         .pool = block.pool(),
                         .born = block.born(),
                         .requested = block.requested(),
                         .stream = block.has_stream() ? block.stream() : kUnknownStream};
    facts.insert(block_fact(when, fact));
  }
  for (const pb::Segment& segment : snapshot.segments()) {
    for (uint64_t offset = 0; offset < segment.size(); offset += kPage) {
      facts.insert(page_fact(when, segment.pool(), segment.address() + offset));
    }
  }
}

Facts facts_of(const pb::DeviceSummary& device) {
  Facts facts = {counts_fact(device.allocations(), device.frees())};
  add_figure(facts, "allocated", device.allocated());
  add_figure(facts, "reserved", device.reserved());
  add_figure(facts, "footprint", device.footprint());
  add_figure(facts, "pinned", device.pinned());
  add_figure(facts, "managed", device.managed());
  add_figure(facts, "imported", device.imported());
  for (const pb::PoolSummary& pool : device.pools()) {
    add_figure(facts, pool_figure(pool.id(), "allocated"), pool.allocated());
    add_figure(facts, pool_figure(pool.id(), "reserved"), pool.reserved());
    add_figure(facts, pool_figure(pool.id(), "pending"), pool.pending());
  }
  if (device.allocated().peak() != 0) {
    add_snapshot(facts, "at the peak", device.at_peak());
  }
  add_snapshot(facts, "at the end", device.at_end());
  if (device.has_at_oom()) {
    add_snapshot(facts, "at the OOM", device.at_oom());
  }
  return facts;
}

std::string only_in(const char* whose, const Facts& facts, const Facts& others) {
  std::vector<std::string> difference;
  std::ranges::set_difference(facts, others, std::back_inserter(difference));
  std::string lines;
  for (const std::string& fact : difference) {
    lines.append(whose).append(fact).append("\n");
  }
  return lines;
}

// The collector's clock advances between batches, whose length is a matter of chance.
pb::Summary summarize(const std::vector<Event>& events, size_t batch) {
  ledger::Ledger ledger;
  pb::Pool child;
  child.set_id(kChildPool);
  child.set_parent(kAsyncPool);
  ledger.define(child);
  size_t settled = 0;
  ledger::Claims claims([&](const Event& event) {
    ledger.apply(event);
    ++settled;
  });
  for (size_t index = 0; index < events.size(); ++index) {
    claims.add(events[index]);
    if ((index + 1) % batch == 0) {
      claims.advance_to(events[index].time);
    }
  }
  claims.settle_all();
  REQUIRE(settled == events.size());
  return ledger.summarize();
}

TEST_CASE("the ledger agrees with a naive model on random jobs") {
  for (uint64_t seed = 1; seed <= 200; ++seed) {
    const RandomJob job = run_random_job(seed, 200 + seed % 5 * 150);
    const pb::Summary summary = summarize(job.events, 1 + seed % 7 * seed);
    CAPTURE(seed);
    REQUIRE(summary.unmatched_frees() == 0);
    REQUIRE(summary.devices_size() == kDevices);
    const auto ooms = std::ranges::count_if(summary.failures(), &pb::Failure::is_oom);
    REQUIRE(static_cast<uint64_t>(ooms) == job.ooms);

    for (int device = 0; device < kDevices; ++device) {
      CAPTURE(device);
      const Facts expected = job.books.facts(device, job.events.back().time);
      const Facts actual = facts_of(summary.devices(device));
      if (actual != expected) {
        FAIL(only_in("model:  ", expected, actual) << only_in("ledger: ", actual, expected));
      }

      const pb::Timeline& timeline = summary.devices(device).timeline();
      std::vector<uint64_t> highs;
      for (uint64_t from = 0; from <= summary.time(); from += timeline.step()) {
        highs.push_back(job.books.highest(device, from, from + timeline.step()));
      }
      REQUIRE(std::vector(timeline.allocated().begin(), timeline.allocated().end()) == highs);
    }
  }
}

// Few distinct values, so that events refer to each other, and among them the extreme ones.
Event nonsense(std::mt19937_64& random, uint64_t time) {
  const auto number = [&]() -> uint64_t {
    constexpr std::array<uint64_t, 3> kEdges = {UINT64_MAX, uint64_t{1} << 63, 1};
    return random() % 16 == 0 ? kEdges[random() % kEdges.size()] : random() % 5 * 8;
  };
  return {.time = random() % 500 == 0 ? number() : time,
          .address = number(),
          .size = number(),
          .extra = random() % 8 == 0 ? 2 : number(),
          .stream = number(),
          .thread = static_cast<uint32_t>(random() % 3),
          .kind = static_cast<Kind>(random() % (static_cast<int>(kLastKind) + 1)),
          .memory = static_cast<Memory>(random() % 2 * random() % 6),
          .device = static_cast<DeviceOrdinal>(random() % 3 - 1),
          .pool = static_cast<PoolId>(random() % 2 * (random() % 7 - 1)),
          .flags = static_cast<uint8_t>(random() % 2 * random())};
}

TEST_CASE("on nonsense events the ledger survives, and its blocks still add up to allocated") {
  for (uint64_t seed = 1; seed <= 300; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<Event> events(1000);
    for (size_t index = 0; index < events.size(); ++index) {
      events[index] = nonsense(random, index * 1000);
    }
    const pb::Summary summary = summarize(events, seed);
    for (const pb::DeviceSummary& device : summary.devices()) {
      uint64_t sum = 0;
      for (const pb::Block& block : device.at_end().blocks()) {
        sum += block.size();
      }
      REQUIRE(sum == device.allocated().current());
      REQUIRE(device.timeline().allocated_size() <= 512);
    }
  }
}

}  // namespace
}  // namespace vramtap::test
