// One case for each rule of Claims and of the ledger, with figures worked out from the rule.
#include "collector/ledger/ledger.h"

#include <algorithm>
#include <ostream>

#include "catch.h"
#include "collector/ledger/claims.h"

namespace vramtap::ledger {
namespace {

constexpr uint32_t kOther = 2;  // a thread; events are on thread 1 unless they say so
constexpr uint64_t kSecond = 1'000'000;

struct Bytes {
  uint64_t current;
  uint64_t peak;

  bool operator==(const Bytes&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Bytes& bytes) {
    return out << bytes.current << " now, " << bytes.peak << " at the peak";
  }
};

Bytes bytes(const pb::Figure& figure) { return {figure.current(), figure.peak()}; }

Event allocate(uint64_t address, uint64_t size, Memory memory = Memory::kDevice) {
  return {.address = address, .size = size, .kind = Kind::kAllocate, .memory = memory};
}
Event free_at(uint64_t address) { return {.address = address, .kind = Kind::kFree}; }
Event create(uint64_t handle, uint64_t size) {
  return {.size = size, .extra = handle, .kind = Kind::kHandleCreate};
}
Event map(uint64_t handle, uint64_t address, uint64_t size) {
  return {.address = address, .size = size, .extra = handle, .kind = Kind::kMap};
}
Event unmap(uint64_t address, uint64_t size) {
  return {.address = address, .size = size, .kind = Kind::kUnmap};
}
Event release(uint64_t handle) { return {.extra = handle, .kind = Kind::kHandleRelease}; }
Event in_pool(Kind kind, uint64_t address, uint64_t size, uint64_t stream = 0) {
  return {
      .address = address, .size = size, .stream = stream, .kind = kind, .pool = PoolId::kPytorch};
}
Event segment(uint64_t address, uint64_t size) {
  return in_pool(Kind::kSegmentGain, address, size);
}
Event block(uint64_t address, uint64_t size) {
  Event event = in_pool(Kind::kBlockAllocate, address, size);
  event.extra = size;
  return event;
}
Event terse_block(uint64_t address, uint64_t size) {
  return in_pool(Kind::kBlockAllocate, address, size, kUnknownStream);
}
Event asked(Event event) {
  event.pool = PoolId::kPytorch;
  event.flags = flag::kAskedByPool;
  return event;
}
Event on_other_thread(Event event) {
  event.thread = kOther;
  return event;
}
Event sample(uint64_t footprint) { return {.size = footprint, .kind = Kind::kSample}; }
Event refusal(uint64_t size, uint64_t status = 2) {
  return {.size = size, .extra = status, .kind = Kind::kDriverFailure};
}

// Events get device 0 and the times 1, 2, 3…
struct Books {
  void add(std::initializer_list<Event> events) {
    for (Event event : events) {
      event.time = ++time;
      event.device = event.device == kNoDevice ? 0 : event.device;
      event.thread = event.thread == 0 ? 1 : event.thread;
      claims.add(event);
    }
  }
  void wait(uint64_t microseconds) { claims.advance_to(time += microseconds); }
  pb::Summary summary() {
    claims.settle_all();
    return ledger.summarize();
  }
  pb::DeviceSummary device() { return summary().devices(0); }

  uint64_t time = 0;
  Ledger ledger;
  std::vector<Event> settled;
  Claims claims{[this](const Event& event) {
    settled.push_back(event);
    ledger.apply(event);
  }};
};

pb::Summary summary_after(std::initializer_list<Event> events) {
  Books books;
  books.add(events);
  return books.summary();
}
pb::DeviceSummary device_after(std::initializer_list<Event> events) {
  return summary_after(events).devices(0);
}

TEST_CASE("a segment never counts as allocated although other threads come before its claim") {
  Books books;
  books.add(
      {allocate(1000, 500), on_other_thread(allocate(2000, 7)), on_other_thread(free_at(2000))});
  CHECK(books.settled.empty());
  books.add({segment(1000, 500), block(1000, 10)});
  CHECK_FALSE(books.claims.is_holding_back());

  REQUIRE(books.settled.size() == 5);
  CHECK(std::ranges::is_sorted(books.settled, {}, &Event::time));
  CHECK(bytes(books.device().allocated()) == Bytes{10, 10});
  CHECK(bytes(books.device().reserved()) == Bytes{500, 507});
}

TEST_CASE("memory that no pool could claim is not held back") {
  Books books;
  books.add({allocate(1000, 1, Memory::kPinned), allocate(2000, 1, Memory::kManaged),
             allocate(3000, 1, Memory::kStreamOrdered), allocate(4000, 1, Memory::kImported)});
  CHECK(books.settled.size() == 4);
}

TEST_CASE("memory is direct once its own thread moves on") {
  Books books;
  books.add({asked(allocate(1000, 500)), on_other_thread(free_at(9))});
  CHECK(books.claims.is_holding_back());
  books.add({block(8000, 10)});
  CHECK_FALSE(books.claims.is_holding_back());
  CHECK(books.settled.at(0).pool == PoolId::kNone);
  CHECK(bytes(books.device().allocated()) == Bytes{510, 510});
}

TEST_CASE("memory is direct once its thread has been silent for 100 ms") {
  Books books;
  books.add({allocate(1000, 500)});
  books.wait(99'999);
  CHECK(books.settled.empty());
  books.wait(1);
  CHECK(books.settled.size() == 1);
  CHECK(bytes(books.device().allocated()) == Bytes{500, 500});
}

TEST_CASE("a pool that asked has two seconds to claim") {
  Books books;
  books.add({asked(allocate(1000, 500))});
  books.wait(2 * kSecond - 1);
  CHECK(books.settled.empty());
  books.add({segment(1000, 500)});
  CHECK(bytes(books.device().allocated()) == Bytes{0, 0});
}

TEST_CASE("what a pool asked for is its own if the thread dies before the claim") {
  const auto device = device_after({asked(allocate(1000, 500)), segment(1000, 500), block(1000, 10),
                                    asked(allocate(2000, 300))});
  CHECK(bytes(device.allocated()) == Bytes{10, 10});
  CHECK(bytes(device.reserved()) == Bytes{800, 800});
}

TEST_CASE("what a pool asked for is direct if that pool has never claimed anything") {
  CHECK(bytes(device_after({asked(allocate(1000, 500))}).allocated()) == Bytes{500, 500});
}

TEST_CASE("a thread that keeps creating handles does not hold events back for ever") {
  Books books;
  for (uint64_t handle = 1; handle <= 3; ++handle) {
    books.add({create(handle, 100)});
    books.wait(40'000);
  }
  CHECK(books.settled.size() == 3);
}

TEST_CASE("a claim that comes too late still takes the segment out of allocated") {
  Books books;
  books.add({allocate(1000, 500)});
  books.wait(kSecond);
  books.add({segment(1000, 500), block(1000, 10)});
  const auto device = books.device();
  CHECK(device.allocated().current() == 10);
  CHECK(bytes(device.reserved()) == Bytes{500, 500});
  CHECK(device.allocations() == 1);
  CHECK(device.frees() == 0);
}

TEST_CASE("one claim takes all pages mapped in its range and no others") {
  const auto device =
      device_after({create(1, 100), asked(create(2, 100)), asked(create(3, 100)), map(1, 900, 100),
                    map(2, 1000, 100), map(3, 1100, 100), segment(1000, 200)});
  CHECK(bytes(device.allocated()) == Bytes{100, 100});
  CHECK(bytes(device.reserved()) == Bytes{300, 300});
}

TEST_CASE("pages whose handles are released after mapping can still be claimed") {
  const auto device =
      device_after({asked(create(1, 100)), map(1, 1000, 100), release(1), segment(1000, 100)});
  CHECK(bytes(device.allocated()) == Bytes{0, 0});
  CHECK(bytes(device.reserved()) == Bytes{100, 100});
}

TEST_CASE("pages that a pool gives back after a refusal were never allocated") {
  const auto device = device_after(
      {asked(create(1, 100)), asked(create(2, 100)), asked(refusal(100)), release(1), release(2)});
  CHECK(bytes(device.allocated()) == Bytes{0, 0});
  CHECK(bytes(device.reserved()) == Bytes{0, 200});
}

TEST_CASE("a block does not claim direct memory that another thread has freed meanwhile") {
  const auto device = device_after({allocate(1000, 300), on_other_thread(free_at(1000)),
                                    on_other_thread(asked(allocate(1000, 500))),
                                    on_other_thread(segment(1000, 500)), block(1000, 10)});
  CHECK(bytes(device.allocated()) == Bytes{10, 300});
  CHECK(device.allocations() == 2);
}

TEST_CASE("the first block of a pool that reports no segments implies one until it is freed") {
  Books books;
  books.add({asked(allocate(1000, 500)), terse_block(1000, 10), in_pool(Kind::kBlockFree, 1000, 10),
             free_at(1000)});
  const auto device = books.device();
  CHECK(bytes(device.allocated()) == Bytes{0, 10});
  CHECK(bytes(device.pools(0).reserved()) == Bytes{0, 500});
  CHECK_FALSE(device.pools(0).has_pending());
  REQUIRE(device.at_peak().segments_size() == 1);
  CHECK(device.at_peak().segments(0).size() == 500);
  CHECK(device.at_end().segments().empty());
}

TEST_CASE("pages that such a pool maps beyond its first block are its own too") {
  const auto device = device_after({asked(create(1, 100)), asked(create(2, 100)), map(1, 1000, 100),
                                    map(2, 1100, 100), terse_block(1000, 10)});
  CHECK(bytes(device.allocated()) == Bytes{10, 10});
  CHECK(bytes(device.pools(0).reserved()) == Bytes{200, 200});
}

TEST_CASE("losing the middle of a segment leaves both ends") {
  const auto end =
      device_after({segment(1000, 500), in_pool(Kind::kSegmentLose, 1100, 100)}).at_end();
  REQUIRE(end.segments_size() == 2);
  CHECK(end.segments(0).size() == 100);
  CHECK(end.segments(1).address() == 1200);
  CHECK(end.segments(1).size() == 300);
}

TEST_CASE("a deferred free is pending until its block is reusable or taken again") {
  Event deferred = in_pool(Kind::kBlockFree, 1000, 10);
  deferred.flags = flag::kDeferred;
  for (const Event& end : {in_pool(Kind::kBlockReusable, 1000, 0), block(1000, 4)}) {
    Books books;
    books.add({block(1000, 10), deferred});
    CHECK(bytes(books.device().allocated()) == Bytes{0, 10});
    CHECK(bytes(books.device().pools(0).pending()) == Bytes{10, 10});
    books.add({end});
    CHECK(bytes(books.device().pools(0).pending()) == Bytes{0, 10});
  }
}

TEST_CASE("a peak that is reached twice keeps its first time and its first blocks") {
  const auto device = device_after({allocate(1000, 5), free_at(1000), allocate(2000, 5)});
  CHECK(device.allocated().peak_time() == 1);
  REQUIRE(device.at_peak().blocks_size() == 1);
  CHECK(device.at_peak().blocks(0).address() == 1000);
}

TEST_CASE("virtual memory lives until its last handle and its last mapping are gone") {
  Books books;
  books.add({create(1, 100), create(2, 100), map(1, 1000, 100), map(2, 1100, 100),
             map(1, 5000, 100), release(1), release(2), unmap(1000, 200)});
  CHECK(bytes(books.device().allocated()) == Bytes{100, 200});
  CHECK(books.device().at_peak().blocks(0).address() == 1000);
  books.add({unmap(5000, 100)});
  CHECK(bytes(books.device().reserved()) == Bytes{0, 200});
}

TEST_CASE("an address that is imported twice counts once and needs closing twice") {
  Books books;
  const Event open = allocate(1000, 50, Memory::kImported);
  books.add({open, open, free_at(1000)});
  CHECK(bytes(books.device().imported()) == Bytes{50, 50});
  books.add({free_at(1000)});
  CHECK(bytes(books.device().imported()) == Bytes{0, 50});
}

TEST_CASE("a free of an unknown address is counted unless it fails or the address is a graph's") {
  CHECK(summary_after({free_at(1000)}).unmatched_frees() == 1);
  CHECK(summary_after({free_at(1000), {.kind = Kind::kRetract}}).unmatched_frees() == 0);
  CHECK(summary_after({allocate(1000, 5, Memory::kGraphNode), free_at(1000)}).unmatched_frees() ==
        0);
}

TEST_CASE("an address that is given out again replaces what a lost free left there") {
  const auto summary = summary_after({allocate(1000, 50),
                                      block(2000, 5),
                                      {.size = 2, .kind = Kind::kGap},
                                      allocate(1000, 30),
                                      block(2000, 3)});
  CHECK(bytes(summary.devices(0).allocated()) == Bytes{33, 55});
  CHECK(summary.lost_events() == 2);
}

TEST_CASE("a pool that tells only totals counts as its latest total") {
  const auto device =
      device_after({in_pool(Kind::kPoolReserved, 0, 100), in_pool(Kind::kPoolUsed, 0, 60),
                    in_pool(Kind::kPoolUsed, 0, 70), in_pool(Kind::kPoolUsed, 0, 20)});
  CHECK(bytes(device.allocated()) == Bytes{20, 70});
  CHECK(bytes(device.reserved()) == Bytes{100, 100});
}

TEST_CASE("footprint is unknown without a sample that could be this process's") {
  CHECK_FALSE(device_after({allocate(1000, 50)}).has_footprint());
  CHECK_FALSE(device_after({allocate(1000, 50), sample(49)}).has_footprint());
  CHECK_FALSE(device_after({sample(0)}).has_footprint());
}

TEST_CASE("footprint has the peaks of reserved that fall between samples or before them") {
  CHECK(bytes(device_after({sample(300), allocate(1000, 50), free_at(1000), sample(310)})
                  .footprint()) == Bytes{310, 350});
  CHECK(bytes(device_after({allocate(1000, 50), free_at(1000), sample(300)}).footprint()) ==
        Bytes{300, 350});
}

TEST_CASE("only a refusal of device memory that no pool will retry is an OOM") {
  Event pinned = refusal(3);
  pinned.memory = Memory::kPinned;
  const auto summary = summary_after({segment(1000, 500), refusal(1, 1), asked(refusal(2)), pinned,
                                      refusal(4), in_pool(Kind::kPoolFailure, 0, 5)});
  REQUIRE(summary.failures_size() == 4);
  for (const pb::Failure& failure : summary.failures()) {
    CHECK(failure.is_oom() == (failure.size() >= 4));
  }
}

TEST_CASE("a refusal is an OOM if the pool that asked has never shown that it has a cache") {
  CHECK(summary_after({asked(refusal(2))}).failures(0).is_oom());
}

TEST_CASE("a backward pass that touches no memory is not a step") {
  const Event begin{.kind = Kind::kBackwardBegin};
  const Event end{.kind = Kind::kBackwardEnd};
  Books books;
  books.add({segment(1000, 500), block(1000, 10), begin, end});  // as a compiler traces one
  for (uint64_t step = 1; step <= 4; ++step) {
    books.add({begin, block(1000 + 10 * step, 10), end});
  }
  CHECK(books.device().backward_loop().count() == 4);
}

TEST_CASE("the ages tell whether training went on after a stack had stopped keeping") {
  const auto ages_after = [](uint64_t later_steps, StackId later_backward) {
    Books books;
    books.add({segment(1000, 5000)});
    for (uint64_t step = 0; step < 10 + later_steps; ++step) {
      Event kept = block(2000 + 10 * step, 10);
      kept.stack = StackId{1};
      Event gradient = block(1000, 10);
      gradient.stack = step < 10 ? StackId{2} : later_backward;
      if (step < 10) {
        books.add({kept});
      }
      books.add({{.kind = Kind::kBackwardBegin},
                 gradient,
                 {.kind = Kind::kBackwardEnd},
                 in_pool(Kind::kBlockFree, 1000, 10)});
    }
    return books.device().ages();
  };
  CHECK(ages_after(20, StackId{2}).stacks(0).training_went_on());
  CHECK_FALSE(ages_after(20, StackId{3}).stacks(0).training_went_on());  // another loop
  CHECK_FALSE(ages_after(0, StackId{2}).stacks(0).training_went_on());
}

TEST_CASE("of very many failures the first and the latest are kept and all are counted") {
  Books books;
  for (uint64_t size = 1; size <= 3000; ++size) {
    books.add({refusal(size)});
  }
  const auto summary = books.summary();
  CHECK(summary.failure_count() == 3000);
  CHECK(summary.failures_size() < 3000);
  CHECK(summary.failures().begin()->size() == 1);
  CHECK(summary.failures().rbegin()->size() == 3000);
}

}  // namespace
}  // namespace vramtap::ledger
