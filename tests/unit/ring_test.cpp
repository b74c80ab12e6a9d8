// Built with ThreadSanitizer, which judges the memory orders; the assertions judge the records.
#include <sys/mman.h>

#include <array>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "catch.h"
#include "proto/ring/reader.h"
#include "proto/ring/writer.h"

namespace vramtap::ring {
namespace {

using Unfinished = Reader::Unfinished;
using Log = std::vector<std::string>;

constexpr uint32_t kEndlessPatience = 3'600'000;

// A ring that ends at an unmapped page, so that touching anything past it is a crash.
class Ring {
 public:
  explicit Ring(uint64_t slots, uint32_t writer_timeout_ms = 0) : slots_(slots) {
    const size_t usable = (bytes_for_ring(slots) + kPage - 1) / kPage * kPage;
    size_ = usable + kPage;
    mapping_ = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(mapping_, usable, PROT_READ | PROT_WRITE) == 0);
    header_ = new (static_cast<char*>(mapping_) + usable - bytes_for_ring(slots)) Header{};
    header_->slot_count = slots;
    header_->writer_timeout_ms = writer_timeout_ms;
    header_->collector = CollectorState::kRunning;
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() { munmap(mapping_, size_); }

  Header& header() { return *header_; }
  Writer writer() { return Writer(*header_); }
  Reader reader() { return {*header_, slots_}; }

  bool push(uint64_t number) { return writer().push({.size = number, .kind = Kind::kAllocate}); }
  bool define(uint32_t id, std::string_view text) {
    return writer().define(Definition::kNote, id, {std::as_bytes(std::span(text))});
  }

 private:
  static constexpr size_t kPage = 4096;

  uint64_t slots_;
  size_t size_;
  void* mapping_;
  Header* header_;
};

Log read(Reader& reader, Unfinished unfinished = Unfinished::kWait, uint64_t limit = UINT64_MAX) {
  Log log;
  reader.read(
      limit, unfinished,
      [&](const Event& event) {
        log.push_back((event.kind == Kind::kGap ? "gap of " : "") + std::to_string(event.size));
      },
      [&](Definition /*type*/, uint32_t id, std::string_view bytes) {
        log.push_back(std::to_string(id).append("=").append(bytes));
      });
  return log;
}

std::string pattern(uint32_t seed, size_t length) {
  std::minstd_rand random(seed + 1);
  std::string text(length, '\0');
  for (char& byte : text) {
    byte = static_cast<char>(random());
  }
  return text;
}

constexpr uint32_t kWriters = 8;
constexpr uint64_t kEventsEach = 4000;
constexpr size_t kAddresses = 5;

// Every field follows from the thread and its count, so a mix of two records shows.
Event sealed(uint32_t thread, uint64_t count, uint64_t address, Kind kind, StackId stack) {
  const uint64_t seal = (count * kWriters + thread + 1) * 0x9e3779b97f4a7c15 + address;
  return {.time = count,
          .address = address,
          .size = seal,
          .extra = ~seal,
          .stream = seal * 3,
          .thread = thread,
          .stack = stack,
          .kind = kind,
          .device = static_cast<DeviceOrdinal>(seal >> 56)};
}

std::string definition_text(uint32_t id) { return pattern(id, id * 37 % 700); }

// Stands for the driver: any thread may get a free address, or free one that another thread got.
enum class Address : uint8_t { kFree, kInCall, kAllocated };
using Addresses = std::array<std::atomic<Address>, kAddresses>;

void allocate_and_free(Writer writer, uint32_t thread, Addresses& addresses) {
  std::minstd_rand random(thread + 1);
  for (uint64_t count = 0; count < kEventsEach;) {
    const size_t index = random() % kAddresses;
    Address before = addresses[index].load();
    if (before == Address::kInCall ||
        !addresses[index].compare_exchange_strong(before, Address::kInCall)) {
      std::this_thread::yield();
      continue;
    }
    uint32_t id = 0;
    if (count % 8 == 0) {
      id = static_cast<uint32_t>(count * kWriters + thread + 1);
      const std::string text = definition_text(id);
      writer.define(Definition::kStack, id, {std::as_bytes(std::span(text))});
    }
    const bool allocates = before == Address::kFree;
    writer.push(
        sealed(thread, count++, index, allocates ? Kind::kAllocate : Kind::kFree, StackId{id}));
    addresses[index] = allocates ? Address::kAllocated : Address::kFree;
  }
}

// Reads on this thread while `write` runs on each of the writers' threads.
template <class Write, class OnEvent, class OnDefinition>
void read_while_writing(Ring& ring, Write write, OnEvent on_event, OnDefinition on_definition) {
  // Relaxed, so that only the ring itself orders the writers before the reader.
  std::atomic<uint32_t> finished = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kWriters);
  for (uint32_t thread = 0; thread < kWriters; ++thread) {
    threads.emplace_back([&, thread] {
      write(thread);
      finished.fetch_add(1, std::memory_order_relaxed);
    });
  }
  Reader reader = ring.reader();
  while (finished.load(std::memory_order_relaxed) != kWriters) {
    const uint32_t doorbell = ring.header().doorbell.load(std::memory_order_relaxed);
    if (reader.read(UINT64_MAX, Unfinished::kWait, on_event, on_definition) == 0) {
      wait_while(ring.header().doorbell, doorbell, kMillisecond / 10);
    }
  }
  threads.clear();
  reader.read(UINT64_MAX, Unfinished::kWait, on_event, on_definition);
  CHECK(reader.position() == ring.header().head);
  CHECK(reader.damaged() == 0);
}

TEST_CASE("many writers that reuse each other's addresses are read whole and in one order") {
  Ring ring(64, kEndlessPatience);
  Addresses addresses{};
  std::array<bool, kAddresses> allocated{};
  std::array<uint64_t, kWriters> counts{};
  std::vector<bool> defined(kEventsEach * kWriters + 1);
  int torn = 0;
  int out_of_order = 0;
  int undefined = 0;

  read_while_writing(
      ring, [&](uint32_t thread) { allocate_and_free(ring.writer(), thread, addresses); },
      [&](const Event& event) {
        if (event != sealed(event.thread, event.time, event.address, event.kind, event.stack)) {
          ++torn;
          return;
        }
        out_of_order += event.time != counts.at(event.thread)++;
        out_of_order += allocated.at(event.address) != (event.kind == Kind::kFree);
        allocated.at(event.address) = event.kind == Kind::kAllocate;
        undefined += event.time % 8 == 0 && !defined.at(static_cast<uint32_t>(event.stack));
      },
      [&](Definition type, uint32_t id, std::string_view bytes) {
        torn += type != Definition::kStack || bytes != definition_text(id);
        defined.at(id) = true;
      });

  CHECK(torn == 0);
  CHECK(out_of_order == 0);
  CHECK(undefined == 0);
  CHECK(ring.header().lost == 0);
  for (const uint64_t count : counts) {
    CHECK(count == kEventsEach);
  }
}

TEST_CASE("when impatient writers race for a tiny ring, each event is read or counted as lost") {
  Ring ring(4);
  std::array<uint64_t, kWriters> refused{};
  uint64_t arrived = 0;
  uint64_t marked = 0;

  read_while_writing(
      ring,
      [&](uint32_t thread) {
        for (uint64_t count = 0; count < kEventsEach; ++count) {
          refused[thread] += ring.push(count) ? 0 : 1;
        }
      },
      [&](const Event& event) {
        arrived += event.kind == Kind::kGap ? 0 : 1;
        marked += event.kind == Kind::kGap ? event.size : 0;
      },
      [](Definition, uint32_t, std::string_view) {});

  const uint64_t lost = std::accumulate(refused.begin(), refused.end(), uint64_t{0});
  CHECK(ring.header().lost == lost);
  CHECK(arrived + lost == kWriters * kEventsEach);
  CHECK(marked + ring.header().lost_unmarked == lost);
}

TEST_CASE("a definition of any length that fits comes back whole from any place in the ring") {
  constexpr uint64_t kSlots = 8;
  for (uint32_t place = 0; place < kSlots; ++place) {
    for (uint32_t length = 0; length <= (kSlots - 1) * 56; ++length) {
      CAPTURE(place, length);
      Ring ring(kSlots);
      Reader reader = ring.reader();
      for (uint32_t count = 0; count < place; ++count) {
        ring.push(count);
      }
      read(reader);

      const std::string text = pattern(length, length);
      const Bytes bytes = std::as_bytes(std::span(text));
      REQUIRE(ring.writer().define(Definition::kCode, 7,
                                   {bytes.first(length / 3), {}, bytes.subspan(length / 3)}));
      REQUIRE(read(reader) == Log{"7=" + text});
      ring.push(1);
      REQUIRE(read(reader) == Log{"1"});
    }
  }
}

TEST_CASE("a definition too long for the ring or the format is refused, and is no loss") {
  Ring small(8, kEndlessPatience);
  CHECK_FALSE(small.define(1, std::string(7 * 56 + 1, 'x')));
  CHECK(small.header().head == 0);
  CHECK(small.header().lost == 0);

  Ring large(8192);
  CHECK_FALSE(large.define(1, std::string(256 * 1024 + 1, 'x')));
  CHECK(large.define(1, std::string(size_t{256} * 1024, 'x')));
}

TEST_CASE("with a stuck reader, losses are counted and a gap marks their place") {
  Ring ring(4, 1);
  Reader reader = ring.reader();
  for (uint64_t number = 1; number <= 4; ++number) {
    CHECK(ring.push(number));
  }
  CHECK_FALSE(ring.push(5));

  // A writer waits out the timeout only once. If it waited again, these would not return.
  ring.header().writer_timeout_ms = kEndlessPatience;
  CHECK_FALSE(ring.push(6));
  CHECK_FALSE(ring.push(7));
  CHECK_FALSE(ring.define(1, "not counted"));
  CHECK(ring.header().lost == 3);

  CHECK(read(reader) == Log{"1", "2", "3", "4"});
  CHECK(ring.push(8));
  CHECK(ring.push(9));
  CHECK(read(reader) == Log{"gap of 3", "8", "9"});
  CHECK(ring.header().lost == 3);
  CHECK(ring.header().lost_unmarked == 0);
}

TEST_CASE("an event that finds room only for the gap before it is in the next gap") {
  Ring ring(2);
  Reader reader = ring.reader();
  ring.push(1);
  ring.push(2);
  CHECK_FALSE(ring.push(3));
  CHECK(read(reader, Unfinished::kWait, 1) == Log{"1"});
  CHECK_FALSE(ring.push(4));
  CHECK(read(reader) == Log{"2", "gap of 1"});
  CHECK(ring.push(5));
  CHECK(read(reader) == Log{"gap of 1", "5"});
}

TEST_CASE("a writer does not wait for a reader that has finished") {
  Ring ring(2, kEndlessPatience);
  ring.push(1);
  ring.push(2);
  bool pushed = true;
  std::thread waiting([&] { pushed = ring.push(3); });
  while (ring.header().doorbell == 0) {
    std::this_thread::yield();
  }
  store_and_wake(ring.header().collector, CollectorState::kFinished);
  waiting.join();
  CHECK_FALSE(pushed);
  CHECK_FALSE(ring.push(4));
  CHECK(ring.header().lost == 2);
}

TEST_CASE("unfinished slots hold the reader back until it is told to step over them") {
  Ring ring(8);
  Reader reader = ring.reader();
  for (uint64_t number = 0; number < 8; ++number) {
    ring.push(100 + number);  // leaves old records in the slots that will stay unfinished
  }
  read(reader);

  ring.push(1);
  ring.header().head += 3;  // a writer claims these and dies
  ring.push(2);
  ring.define(3, "note");
  CHECK(read(reader) == Log{"1"});
  CHECK(read(reader).empty());
  CHECK(read(reader, Unfinished::kStepOver) == Log{"2", "3=note"});
  CHECK(ring.header().tail == ring.header().head);
}

TEST_CASE("records that make no sense are counted as damaged, and the rest are read") {
  Ring ring(16);
  Reader reader = ring.reader();
  ring.define(1, "");
  const DefinitionSlot oversized{.type = 9, .id = 1, .bytes = 16 * 56};
  std::memcpy(slots_of(ring.header())[0].body, &oversized, sizeof oversized);
  ring.writer().push({.kind = Kind::kNone});
  ring.writer().push({.kind = Kind{200}});
  ring.writer().push({.kind = Kind::kAllocate, .memory = Memory{200}});
  ring.push(2);
  CHECK(read(reader) == Log{"2"});
  CHECK(reader.damaged() == 4);
}

TEST_CASE("a ring that the job has scribbled on gives the reader only records that can be") {
  constexpr uint64_t kSlots = 32;
  std::mt19937_64 random(1);
  Ring ring(kSlots);
  Reader reader = ring.reader();
  int impossible = 0;
  int delivered = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::string noise = pattern(round, bytes_for_ring(kSlots));
    std::memcpy(static_cast<void*>(&ring.header()), noise.data(), noise.size());
    // Noise alone would never pass for a published record.
    for (uint64_t position = reader.position(); position < reader.position() + kSlots; ++position) {
      Slot& slot = slots_of(ring.header())[position % kSlots];
      if (random() % 4 == 0) {
        const DefinitionSlot first{.bytes = static_cast<uint32_t>(random() >> random() % 64)};
        std::memcpy(slot.body, &first, sizeof first);
        slot.sequence = (position + 1) | kDefinitionBit;
      } else if (random() % 4 != 0) {
        slot.sequence = position + 1;
      }
    }
    const uint64_t consumed = reader.read(
        UINT64_MAX, round % 2 == 0 ? Unfinished::kWait : Unfinished::kStepOver,
        [&](const Event& event) {
          ++delivered;
          impossible += event.kind > kLastKind || event.memory > kLastMemory;
        },
        [&](Definition, uint32_t, std::string_view bytes) {
          ++delivered;
          impossible += bytes.size() > (kSlots - 1) * 56;
        });
    REQUIRE(consumed < 2 * kSlots);
  }
  CHECK(delivered > 0);
  CHECK(impossible == 0);
}

}  // namespace
}  // namespace vramtap::ring
