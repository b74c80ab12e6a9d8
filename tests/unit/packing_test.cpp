// Packed events come back as they were, and cost little where a job repeats itself.
#include "proto/trace/packing.h"

#include <fstream>
#include <random>
#include <sstream>

#include "catch.h"
#include "proto/trace/format.h"
#include "random_job.h"

namespace vramtap::trace {
namespace {

// Also returns how many bytes they took besides their times, and besides codes of 0.
size_t check_round_trip(const std::vector<Event>& events, size_t chunk) {
  Packer packer;
  Unpacker unpacker;
  pb::PackedEvents packed;
  std::vector<Event> read;
  size_t bytes = 0;
  for (size_t start = 0; start < events.size(); start += chunk) {
    packer.pack(std::span(events).subspan(start, std::min(chunk, events.size() - start)), packed);
    REQUIRE(unpacker.unpack(packed, read));
    bytes += packed.lanes().size() + packed.ranks().size() + packed.numbers().size() +
             packed.codes().size() - std::ranges::count(packed.codes(), 0);
  }
  REQUIRE((read == events));
  return bytes;
}

// A block is made, used and freed on each of 50 lines, with a size that follows the length.
void add_request(uint32_t thread, uint64_t length, std::vector<Event>& events) {
  for (uint32_t line = 1; line <= 50; ++line) {
    const uint64_t bytes = 512 * length * (1 + line % 2);
    const Event block{.address = (uint64_t{thread} << 32) + (line << 22),
                      .size = bytes,
                      .extra = bytes,
                      .thread = thread,
                      .stack = StackId{line},
                      .kind = Kind::kBlockAllocate,
                      .pool = PoolId::kPytorch,
                      .shape = ShapeId(static_cast<uint32_t>(2 * length + line % 2))};
    events.push_back(block);
    events.push_back(
        {.address = block.address, .thread = thread, .stack = block.stack, .kind = Kind::kUsed});
    events.push_back({.address = block.address,
                      .size = bytes,
                      .thread = thread,
                      .stack = block.stack,
                      .kind = Kind::kBlockFree});
  }
}

TEST_CASE("the events of random jobs are unpacked as they were") {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    CAPTURE(seed);
    check_round_trip(test::run_random_job(seed, 2000).events, 1 + seed * seed);
  }
}

TEST_CASE("events survive more threads than lanes, and more events than are remembered") {
  std::mt19937_64 random(1);
  std::vector<Event> events;
  while (events.size() < 2 * EventModel::kEventsKept) {
    // The first thread is silent until its last event has been forgotten.
    add_request(events.empty() ? 1 : 2 + random() % (random() % 50 != 0 ? 3 : 100),
                1 + random() % 999, events);
    std::shuffle(events.end() - 5, events.end(), random);
  }
  add_request(1, 7, events);
  check_round_trip(events, kEventsInChunk);
}

// The model is a part of the format, so this file is never made again.
TEST_CASE("events that an earlier build packed are unpacked as they were") {
  std::mt19937_64 random(2);
  std::vector<Event> events;
  for (int request = 0; request < 40; ++request) {
    const auto thread = static_cast<uint32_t>(random() % 3);
    add_request(thread, 1 + random() % 9, events);
  }
  uint64_t time = 0;
  for (size_t index = 0; index + 3 <= events.size(); index += 3) {
    const uint64_t moved = random() % 4 == 0 ? random() % 20 * 512 : 0;
    for (Event& event : std::span(events).subspan(index, 3)) {
      event.time = time += random() % 50;
      event.address += moved;
      event.thread += random() % 100 == 0 ? 1 : 0;
    }
  }
  pb::PackedEvents packed;
  std::ostringstream bytes;
  bytes << std::ifstream(FIXTURES "/packed-events.pb", std::ios::binary).rdbuf();
  REQUIRE(packed.ParseFromString(bytes.str()));
  std::vector<Event> read;
  REQUIRE(Unpacker().unpack(packed, read));
  CHECK((read == events));
}

TEST_CASE("a request of a new length costs a few bytes, and not some for each block") {
  std::vector<Event> events;
  add_request(1, 1, events);
  const size_t first = check_round_trip(events, 1000);
  for (uint64_t length = 2; length <= 101; ++length) {
    add_request(1, length, events);
  }
  CHECK(check_round_trip(events, 1000) - first < size_t{100} * 20);
}

TEST_CASE("packed events whose columns disagree, or with an unknown kind, are refused") {
  const auto is_accepted = [](const pb::PackedEvents& packed) {
    std::vector<Event> events;
    return Unpacker().unpack(packed, events);
  };
  pb::PackedEvents good;
  Packer().pack(std::vector<Event>{{.size = 1, .thread = 5}, {.size = 2}}, good);
  REQUIRE(is_accepted(good));
  for (const auto column : {&pb::PackedEvents::mutable_times, &pb::PackedEvents::mutable_lanes,
                            &pb::PackedEvents::mutable_numbers, &pb::PackedEvents::mutable_codes}) {
    pb::PackedEvents shorter = good;
    (shorter.*column)()->pop_back();
    CHECK_FALSE(is_accepted(shorter));
    pb::PackedEvents longer = good;
    (longer.*column)()->push_back(0);
    CHECK_FALSE(is_accepted(longer));
  }
  Packer().pack(std::vector<Event>{{.kind = Kind::kRestart}}, good);
  CHECK_FALSE(is_accepted(good));
}

}  // namespace
}  // namespace vramtap::trace
