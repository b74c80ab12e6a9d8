// The one model of a block's life. A snapshot in a trace's summary and the stream of its events
// (lifetime_reader.h) both give these.
#pragma once

#include <optional>

#include "trace.pb.h"

namespace vramtap::tools {

inline constexpr uint64_t kMiB = uint64_t{1} << 20;

// When and where a block was allocated or freed.
struct Moment {
  uint64_t time = 0;
  // Births are numbered in order, with gaps, and a death has the number of the last birth before
  // it. Times can be equal, so this is what orders them. Snapshots do not have it.
  uint64_t sequence = 0;
  uint32_t phase = 0;  // rises as a backward pass begins and as it ends, so it is odd in backward
  uint32_t stack = 0;
};

// A block's uses, as seen from a snapshot's instant, or in the stream from the block's end.
// pb::BlockUses explains each field.
struct Uses {
  uint64_t count = 0;  // 0 if none was seen
  uint64_t longest_gap = 0;
  uint64_t born = 0;
  uint64_t previous = 0;
  uint64_t next = 0;
  uint64_t end = 0;
  uint32_t stack = 0;
  bool met_oom = false;
  bool is_exposed = false;
  std::optional<Moment> unused_since;  // it has only a time and a sequence

  // How many ticks lay between its last use and its end.
  [[nodiscard]] uint64_t silence() const { return next != 0 ? 0 : end - std::min(previous, end); }
};

// A block of a pool, or a direct allocation from the driver.
struct Lifetime {
  // Unknown in a snapshot. kPoolTotal stands for all the blocks of a pool that shows only a total.
  enum class Source : uint8_t { kUnknown, kPool, kPoolTotal, kMalloc, kMallocAsync, kHandle };

  uint64_t id = 0;  // unique in the stream of one device; 0 in a snapshot
  uint64_t address = 0;
  uint64_t size = 0;
  std::optional<uint64_t> requested;  // before the pool rounded it up
  std::optional<uint64_t> stream;
  uint32_t pool = 0;
  uint32_t shape_id = 0;
  uint32_t retainer_id = 0;  // in the stream, by the latest census that saw it
  uint32_t module_id = 0;
  Source source = Source::kUnknown;
  bool waits_for_stream = false;  // it was freed, but its memory cannot be reused yet
  Moment birth;
  std::optional<Moment> death;    // nothing if it is still alive
  std::optional<uint64_t> lived;  // in a snapshot: how many blocks were made during its life
  Uses uses;

  [[nodiscard]] uint64_t requested_or_size() const { return requested.value_or(size); }
  [[nodiscard]] uint64_t rounding() const { return size - std::min(requested_or_size(), size); }
  [[nodiscard]] bool died_by(uint64_t time) const { return death && death->time <= time; }
};

// For a ledger that started at a keyframe, and so has not seen the rhythm of any block.
inline pb::Snapshot without_uses(pb::Snapshot snapshot) {
  for (pb::Block& block : *snapshot.mutable_blocks()) {
    block.clear_uses();
  }
  return snapshot;
}

inline Lifetime lifetime_of(const pb::Block& block) {
  const auto known = [](bool is_known, auto value) {
    return is_known ? std::optional(value) : std::nullopt;
  };
  const pb::BlockUses& uses = block.uses();
  return {.address = block.address(),
          .size = block.size(),
          .requested = known(block.has_requested(), block.requested()),
          .stream = known(block.has_stream(), block.stream()),
          .pool = block.pool(),
          .shape_id = block.shape(),
          .retainer_id = block.retainer(),
          .module_id = block.nn_module(),
          .birth = {block.born(), 0, block.born_phase(), block.stack()},
          .death = known(block.has_died(),
                         Moment{block.died(), 0, block.died_phase(), block.freed_by()}),
          .lived = known(block.has_lived(), block.lived()),
          .uses = {uses.count(), uses.longest_gap(), uses.born(), uses.previous(), uses.next(),
                   uses.end(), uses.stack(), uses.met_oom(), uses.is_exposed(),
                   known(uses.has_unused_since(), Moment{uses.unused_since()})}};
}

}  // namespace vramtap::tools
