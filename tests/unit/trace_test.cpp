// The trace file: what is written is read, and what is damaged is said to be.
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>
#include <sstream>

#include "catch.h"
#include "collector/dictionary.h"
#include "proto/trace/columns.h"
#include "proto/trace/reader.h"
#include "proto/trace/writer.h"
#include "scratch_folder.h"
#include "tools/load/catalog.h"
#include "value_of.h"

namespace vramtap::trace {
namespace {

namespace fs = std::filesystem;
using test::ScratchFolder;
using Log = std::vector<std::string>;

pb::Process process(const char* host = "node") {
  pb::Process process;
  process.set_host(host);
  process.set_pid(42);
  return process;
}

pb::Definitions note(const char* text) {
  pb::Definitions definitions;
  definitions.add_notes(text);
  return definitions;
}

pb::Summary summary_at(uint64_t time) {
  pb::Summary summary;
  summary.set_time(time);
  return summary;
}

Visitor logging_to(Log& log) {
  return {.on_definitions =
              [&](pb::Definitions& read) {
                log.push_back(read.notes().empty() ? read.process().host() : read.notes(0));
              },
          .on_summary =
              [&](pb::Summary& read) { log.push_back("summary " + std::to_string(read.time())); },
          .on_events =
              [&](std::span<const Event> events) {
                log.emplace_back("sizes");
                for (const Event& event : events) {
                  log.back().append(" ").append(std::to_string(event.size));
                }
              }};
}

// A small, closed trace, and where each of its chunks ends.
class Sample {
 public:
  static constexpr size_t kHeaderBytes = 12;

  Sample() {
    Writer writer(folder_.path(), process());
    const auto mark = [&] { ends.push_back(fs::file_size(writer.path())); };
    mark();
    writer.write(std::vector<Event>{{.size = 1, .kind = Kind::kAllocate}, {.size = 2}});
    mark();
    writer.write(note("a note"));
    mark();
    writer.write(summary_at(5));
    mark();
    writer.write(std::vector<Event>{{.size = 3, .kind = Kind::kFree}});
    mark();
    writer.close(summary_at(9));

    std::ostringstream contents;
    contents << std::ifstream(writer.path(), std::ios::binary).rdbuf();
    bytes = contents.str();
    uint64_t index_offset = 0;
    std::memcpy(&index_offset, &bytes[bytes.size() - 16], sizeof index_offset);
    ends.push_back(index_offset);
    ends.push_back(bytes.size() - 16);
  }

  [[nodiscard]] fs::path file_with(std::string_view contents) const {
    fs::path path = folder_.path() / "changed.vtrace";
    fs::remove(path);
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

  [[nodiscard]] size_t chunks_before(size_t offset) const {
    return std::ranges::count_if(ends, [&](size_t end) { return end <= offset; });
  }
  [[nodiscard]] size_t start_of(size_t chunk) const {
    return chunk == 0 ? kHeaderBytes : ends[chunk - 1];
  }
  [[nodiscard]] Log first(size_t chunks) const {
    Log log = all;
    log.resize(std::min(chunks, all.size()));
    return log;
  }

  const Log all = {"node", "sizes 1 2", "a note", "summary 5", "sizes 3", "summary 9"};
  const Log indexed = {"node", "a note", "summary 9"};
  std::string bytes;
  std::vector<size_t> ends;

 private:
  ScratchFolder folder_;
};

std::string complaint_about(const fs::path& path) {
  try {
    const Reader reader(path);
  } catch (const Error& error) {
    return error.what();
  }
  return "no complaint";
}

bool says(const std::string& message, std::string_view words) {
  UNSCOPED_INFO(message);
  return message.find(words) != std::string::npos;
}

TEST_CASE("every field of an event survives the file at any value") {
  std::mt19937_64 random(1);
  const auto any = [&]() -> uint64_t {
    const uint64_t bits = random() >> random() % 64;
    return random() % 2 == 0 ? bits : ~bits;
  };
  std::vector<Event> written(5000);
  for (Event& event : written) {
    event = {.time = any(),
             .address = any(),
             .size = any(),
             .extra = any(),
             .stream = any(),
             .thread = static_cast<uint32_t>(any()),
             .stack = static_cast<StackId>(any()),
             .kind = static_cast<Kind>(random() % (static_cast<int>(kLastKind) + 1)),
             .memory = static_cast<Memory>(random() % (static_cast<int>(kLastMemory) + 1)),
             .device = static_cast<DeviceOrdinal>(random()),
             .pool = static_cast<PoolId>(random()),
             .flags = static_cast<uint8_t>(random())};
  }
  const ScratchFolder folder;
  Writer writer(folder.path(), process());
  writer.write(std::span(written).first(1));
  writer.write(std::span<const Event>());
  writer.write(std::span(written).subspan(1));

  std::vector<Event> read;
  CHECK_FALSE(Reader(writer.path()).read_all({.on_events = [&](std::span<const Event> events) {
    read.insert(read.end(), events.begin(), events.end());
  }}));
  CHECK((read == written));
}

// Two events, as trace.proto describes them.
pb::Events two_rows() {
  pb::Events columns;
  for (const auto& [tag, time, address] :
       {std::tuple(15 | 3 << 5 | 1 << 8, 10, 100), {0, 3, -40}}) {
    columns.add_tag(tag);
    columns.add_owner(2 | 3 << 8);
    columns.add_time(time);
    columns.add_address(address);
    columns.add_stream(0);
    columns.add_thread(0);
    columns.add_size(0);
    columns.add_extra(0);
    columns.add_stack(0);
    columns.add_shape(0);
  }
  return columns;
}

TEST_CASE("the columns of format 1 have the encoding that trace.proto describes") {
  std::vector<Event> events;
  REQUIRE(ColumnDecoder().decode(two_rows(), events));
  const std::vector<Event> expected = {
      {.time = 10,
       .address = 100,
       .kind = Kind::kBlockFree,
       .memory = Memory::kPinned,
       .device = 2,
       .pool = PoolId::kPytorch,
       .flags = flag::kDeferred},
      {.time = 13, .address = 60, .device = 2, .pool = PoolId::kPytorch}};
  CHECK((events == expected));
}

TEST_CASE("columns of unequal length or with an unknown kind are refused") {
  std::vector<Event> events;
  pb::Events bad = two_rows();
  bad.mutable_stack()->RemoveLast();
  CHECK_FALSE(ColumnDecoder().decode(bad, events));
  for (const uint32_t tag : {1 << 16 | 31, 8 << 16, 7 << 5}) {
    bad = two_rows();
    bad.set_tag(1, tag);
    CHECK_FALSE(ColumnDecoder().decode(bad, events));
  }
}

TEST_CASE("chunks are read in the order in which they were written") {
  const Sample sample;
  Reader reader(sample.file_with(sample.bytes));
  Log log;
  CHECK_FALSE(reader.read_all(logging_to(log)));
  CHECK(log == sample.all);
  CHECK(test::value_of(reader.read_process()).pid() == 42);
}

TEST_CASE("the index leads to the definitions and the closing summary without touching events") {
  Sample sample;
  sample.bytes.replace(sample.ends[0], sample.ends[1] - sample.ends[0],
                       sample.ends[1] - sample.ends[0], 'x');
  Log log;
  CHECK(Reader(sample.file_with(sample.bytes)).read_indexed(logging_to(log)));
  CHECK(log == sample.indexed);
}

TEST_CASE("a file cut at any length gives its whole chunks and says where it was cut") {
  const Sample sample;
  for (size_t length = 1; length < sample.bytes.size(); ++length) {
    CAPTURE(length);
    Reader reader(sample.file_with(sample.bytes.substr(0, length)));
    const size_t whole = sample.chunks_before(length);
    Log log;
    const std::optional<Damage> damage = reader.read_all(logging_to(log));
    REQUIRE(log == sample.first(whole));
    REQUIRE(damage.has_value() == (length != sample.start_of(whole) && whole < sample.ends.size()));
    if (damage) {
      REQUIRE(damage->cut);
      REQUIRE(damage->offset == std::min(sample.start_of(whole), length));
    }
    REQUIRE(reader.read_process().has_value() == (whole > 0));
    REQUIRE_FALSE(reader.read_indexed({}));
  }
}

TEST_CASE("no flipped bit is read as other data") {
  const Sample sample;
  for (size_t bit = 0; bit < sample.bytes.size() * 8; ++bit) {
    const size_t offset = bit / 8;
    CAPTURE(offset, bit);
    std::string bytes = sample.bytes;
    bytes[offset] = static_cast<char>(bytes[offset] ^ 1 << bit % 8);
    const fs::path path = sample.file_with(bytes);
    if (offset < Sample::kHeaderBytes) {
      REQUIRE(says(complaint_about(path), offset < 8 ? "not a vramtap trace" : "trace format"));
      continue;
    }

    // A zstd frame has bits that mean nothing, and only the index is found through the trailer.
    Reader reader(path);
    Log log;
    if (const std::optional<Damage> damage = reader.read_all(logging_to(log))) {
      const size_t whole = sample.chunks_before(offset);
      REQUIRE(log == sample.first(whole));
      REQUIRE(damage->offset == sample.start_of(whole));
      REQUIRE_FALSE(damage->cut);
    } else {
      REQUIRE(log == sample.all);
    }
    log.clear();
    if (reader.read_indexed(logging_to(log))) {
      REQUIRE(log == sample.indexed);
    }
  }
}

template <class Record>
bool is_accepted(const Record& record) {
  const ScratchFolder folder;
  Writer writer(folder.path(), process());
  writer.write(record);
  Log log;
  return !Reader(writer.path()).read_all(logging_to(log));
}

template <class Messages>
void add_empty(Messages* messages, int count) {
  for (int index = 0; index < count; ++index) {
    messages->Add();
  }
}

template <class Record>
void check_limit(const char* what, int most, void (*fill)(Record&, int)) {
  CAPTURE(what);
  for (const int count : {most, most + 1}) {
    Record record;
    fill(record, count);
    CHECK(is_accepted(record) == (count == most));
  }
}

TEST_CASE("a record is read at each limit that the format states, and refused just past it") {
  const auto definitions = check_limit<pb::Definitions>;
  definitions("chain", 512, [](auto& all, int count) {
    all.add_chains()->mutable_locations()->Resize(count, 1);
  });
  definitions("location", 64, [](auto& all, int count) {
    add_empty(all.add_locations()->mutable_frames(), count);
  });
  definitions("shape", 64,
              [](auto& all, int count) { all.add_shapes()->mutable_sizes()->Resize(count, 1); });
  definitions("string", 4096,
              [](auto& all, int count) { all.add_strings()->mutable_text()->resize(count); });
  definitions("dtype", 4096,
              [](auto& all, int count) { all.add_shapes()->mutable_dtype()->resize(count); });
  definitions("pool", 4096,
              [](auto& all, int count) { all.add_pools()->mutable_name()->resize(count); });
  definitions("device", 4096,
              [](auto& all, int count) { all.add_devices()->mutable_name()->resize(count); });
  definitions("note", 4096, [](auto& all, int count) { all.add_notes()->resize(count); });

  const auto summary = check_limit<pb::Summary>;
  summary("devices", 256, [](auto& all, int count) { add_empty(all.mutable_devices(), count); });
  summary("failures", 1024, [](auto& all, int count) { add_empty(all.mutable_failures(), count); });
  summary("pools", 256,
          [](auto& all, int count) { add_empty(all.add_devices()->mutable_pools(), count); });

  check_limit<std::vector<Event>>("events", 65536, [](auto& all, int count) { all.resize(count); });
}

// A chunk of a kind that readers skip, with a zstd frame of run-length blocks made by hand.
std::string chunk_of_zeros(uint32_t blocks) {
  constexpr uint32_t kBlockBytes = 128 << 10;
  std::string frame("\x28\xb5\x2f\xfd\x00\x38", 6);
  for (uint32_t block = 1; block <= blocks; ++block) {
    const uint32_t head_and_byte = kBlockBytes << 3 | 2 | (block == blocks ? 1 : 0);
    frame.append(reinterpret_cast<const char*>(&head_and_byte), sizeof head_and_byte);
  }
  ChunkHeader header{ChunkKind{99}, static_cast<uint32_t>(frame.size()), blocks * kBlockBytes};
  header.check = header.expected_check();
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + frame;
}

TEST_CASE("a small file may not unpack to much, in one chunk or in several") {
  const Sample sample;
  const std::string start = sample.bytes.substr(0, sample.ends[0]);
  const auto damage_in = [&](const std::string& chunks) {
    return Reader(sample.file_with(start + chunks)).read_all({});
  };
  const std::string mebibyte = chunk_of_zeros(8);
  CHECK_FALSE(damage_in(mebibyte));
  CHECK(test::value_of(damage_in(mebibyte + mebibyte)).offset == start.size() + mebibyte.size());
  CHECK(test::value_of(damage_in(chunk_of_zeros(2048))).offset == start.size());
}

TEST_CASE("what a writer wrote is read however well it compresses") {
  pb::Definitions regular;
  regular.mutable_process()->add_command(std::string(8 << 20, 'x'));
  CHECK(is_accepted(regular));
}

TEST_CASE("the collector shortens what a reader would refuse") {
  collector::Dictionary dictionary;
  for (const auto type :
       {ring::Definition::kNativeChain, ring::Definition::kDevice, ring::Definition::kPool,
        ring::Definition::kNote, ring::Definition::kShape}) {
    dictionary.add(type, 1, std::string(8192, '\0'));
  }
  const pb::Definitions definitions = dictionary.take_unwritten();
  CHECK(definitions.chains(0).locations_size() == 512);
  CHECK(is_accepted(definitions));
}

TEST_CASE("a stack that multiplies its locations is cut short") {
  pb::Definitions definitions;
  definitions.add_locations()->set_id(1);
  add_empty(definitions.mutable_locations(0)->mutable_frames(), 64);
  definitions.add_chains()->set_id(1);
  definitions.mutable_chains(0)->mutable_locations()->Resize(512, 1);
  pb::Stack& stack = *definitions.add_stacks();
  stack.set_id(1);
  stack.set_native_chain(1);
  stack.set_caller(1);
  tools::Catalog catalog;
  catalog.add(definitions);
  CHECK(catalog.stack(StackId{1}).frames.size() == 2048);

  pb::Definitions long_names;
  long_names.add_strings()->set_id(1);
  long_names.mutable_strings(0)->mutable_text()->resize(4096);
  long_names.add_locations()->set_id(1);
  long_names.mutable_locations(0)->set_module(1);
  catalog.add(long_names);
  CHECK(catalog.stack(StackId{1}).frames.size() == 128);
}

TEST_CASE("what is not a trace is refused with its path and the reason") {
  const Sample sample;
  const fs::path empty = sample.file_with("");
  const fs::path folder = empty.parent_path();
  CHECK(says(complaint_about(empty), empty.string() + " is empty"));
  CHECK(says(complaint_about(sample.file_with("{\"schema\": 1}")), "not a vramtap trace"));
  CHECK(says(complaint_about(folder / "missing"), "missing: No such file"));
  CHECK(says(complaint_about(folder), "not a regular file"));
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK(says(complaint_about(folder / "pipe"), "not a regular file"));
}

TEST_CASE("a writer makes its folder and never replaces a trace") {
  const ScratchFolder scratch;
  const fs::path folder = scratch.path() / "runs" / "first";
  CHECK(Writer(folder, process()).path() == folder / "node-42-0.vtrace");
  CHECK(Writer(folder, process()).path() == folder / "node-42-1.vtrace");
  CHECK(Writer(folder, process("../up")).path().parent_path() == folder);
  CHECK_THROWS_AS(Writer(folder / "node-42-0.vtrace" / "inside", process()), Error);
}

TEST_CASE("a reader can tell whether the writer is still there") {
  const ScratchFolder folder;
  std::optional<Writer> writer(std::in_place, folder.path(), process());
  const fs::path path = writer->path();
  CHECK(Reader(path).is_being_written());
  writer.reset();
  CHECK_FALSE(Reader(path).is_being_written());
}

}  // namespace
}  // namespace vramtap::trace
