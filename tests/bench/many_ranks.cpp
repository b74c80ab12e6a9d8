// many_ranks TRACE COUNT FOLDER: makes a run of COUNT ranks, eight to a host, from one real trace.
// They differ as real ranks do: in pid, card, times, addresses and the ids of their stacks. Each
// also holds a direct allocation of its own size, from 2 to 64 MiB.
#include <algorithm>
#include <cstdio>
#include <random>

#include "proto/trace/writer.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap {
namespace {

constexpr int kRanksOnHost = 8;

struct Original {
  tools::Trace trace;
  std::vector<pb::Definitions> definitions;
  std::vector<Event> events;
  uint32_t last_stack = 0;
};

Original read_original(const char* path) {
  Original original{tools::load_trace(path, tools::Reading::kWhole)};
  trace::Reader(path).read_all(
      {.on_definitions =
           [&](pb::Definitions& definitions) {
             for (const pb::Stack& stack : definitions.stacks()) {
               original.last_stack = std::max(original.last_stack, stack.id());
             }
             definitions.clear_process();
             original.definitions.push_back(definitions);
           },
       .on_events =
           [&](std::span<const Event> events) {
             original.events.insert(original.events.end(), events.begin(), events.end());
           }});
  return original;
}

pb::Process process_of(const Original& original, int rank, int count, std::mt19937_64& random) {
  pb::Process process = original.trace.process();
  process.set_host("node" + std::to_string(rank / kRanksOnHost));
  process.set_pid(static_cast<int>(1000 + random() % 4000 * kRanksOnHost) + rank % kRanksOnHost);
  process.set_rank(rank);
  process.set_start_unix_us(process.start_unix_us() + random() % 1'000'000);
  process.clear_variables();
  for (const pb::Variable& variable : original.trace.process().variables()) {
    if (variable.name() != "WORLD_SIZE" && !variable.name().ends_with("RANK")) {
      *process.add_variables() = variable;
    }
  }
  pb::Variable& world_size = *process.add_variables();
  world_size.set_name("WORLD_SIZE");
  world_size.set_value(std::to_string(count));
  return process;
}

void write_rank(const Original& original, int rank, int count, const char* folder) {
  std::mt19937_64 random(rank);
  trace::Writer writer(folder, process_of(original, rank, count, random));
  const uint64_t turn = random() % (original.last_stack + 1);
  const auto renumber = [&](uint32_t stack) {
    return stack == 0 ? 0 : static_cast<uint32_t>((stack + turn) % original.last_stack + 1);
  };
  for (pb::Definitions definitions : original.definitions) {
    for (pb::Stack& stack : *definitions.mutable_stacks()) {
      stack.set_id(renumber(stack.id()));
      stack.set_caller(renumber(stack.caller()));
    }
    for (pb::Device& device : *definitions.mutable_devices()) {
      device.set_index(rank % kRanksOnHost);
      device.set_uuid("GPU-" + std::to_string(rank));
    }
    writer.write(definitions);
  }

  constexpr uint64_t kLowestPointer = uint64_t{1} << 40;
  const uint64_t shift = random() % 1024 << 30;
  const uint64_t pace = 1000 + random() % 100;
  const uint64_t own_bytes = (1 + random() % 32) * 2 * tools::kMiB;
  bool holds_own = false;
  std::vector<Event> events;
  for (Event event : original.events) {
    event.time = event.time * pace / 1000;
    event.address += event.address >= kLowestPointer ? shift : 0;
    event.stack = StackId{renumber(static_cast<uint32_t>(event.stack))};
    event.size += event.kind == Kind::kSample && holds_own ? own_bytes : 0;
    events.push_back(event);
    if (event.kind == Kind::kContextCreate && !std::exchange(holds_own, true)) {
      event.kind = Kind::kAllocate;
      event.address = kLowestPointer;
      event.size = own_bytes;
      events.push_back(event);
    }
  }
  tools::LifetimeReader player(original.trace.catalog);
  for (size_t start = 0; start < events.size(); start += trace::kEventsInChunk) {
    writer.write(std::span(events).subspan(
        start, std::min<size_t>(trace::kEventsInChunk, events.size() - start)));
  }
  for (const Event& event : events) {
    player.play(event);
  }
  pb::Summary summary = player.ledger().summarize();
  *summary.mutable_end() = original.trace.summary.end();
  writer.close(summary);
}

}  // namespace
}  // namespace vramtap

int main(int count, char** words) {
  if (count != 4) {
    std::fputs("usage: many_ranks TRACE COUNT FOLDER\n", stderr);
    return 2;
  }
  try {
    const vramtap::Original original = vramtap::read_original(words[1]);
    const int ranks = std::stoi(words[2]);
    for (int rank = 0; rank < ranks; ++rank) {
      vramtap::write_rank(original, rank, ranks, words[3]);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "many_ranks: %s\n", error.what());
    return 1;
  }
  return 0;
}
