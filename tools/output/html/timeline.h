// What was alive on a device at some thousands of instants, in a bounded size.
#pragma once

#include <map>

#include "tools/load/lifetime_reader.h"
#include "tools/output/html/peak_sampler.h"
#include "tools/report/report.h"

namespace vramtap::tools {

// Blocks that are alike.
struct BlockGroup {
  uint32_t stack;  // 0 for the group that takes all the stacks which are over the budget
  uint32_t shape;
  uint32_t pool;
  Category category;
  bool has_many_shapes = false;

  auto operator<=>(const BlockGroup&) const = default;
};

struct Amount {
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t rounding = 0;  // of `bytes`

  // `sign` is 1 to add the block, and -1 to take it away.
  void add(const Lifetime& life, int sign) {
    bytes += sign * life.size;
    count += sign;
    rounding += sign * life.rounding();
  }
  bool operator==(const Amount&) const = default;
};
using GroupAmounts = std::vector<std::pair<uint32_t, Amount>>;  // by the index of a group

// By how much the dead bytes of each group changed. None is zero.
using DeadChanges = std::map<uint32_t, int64_t>;

struct TimelinePoint {
  TimelineInstant instant;
  Levels levels;
  Levels highs;           // from here to the next sample
  GroupAmounts changed;   // the new amounts of the groups that differ from the sample before
  DeadChanges dead;       // since the sample before
  uint64_t sequence = 0;  // of the last birth
};

// The peak, an OOM or the end. It is from the summary, so a thinned trace has it too.
struct KeyInstant {
  enum class What : uint8_t { kPeak, kOom, kEnd };
  What what;
  const pb::Snapshot* snapshot;
  const Failure* failure;
  GroupAmounts amounts;
  DeadChanges dead;  // from nothing
  Blocks blocks;
  std::vector<uint32_t> group_of_block;
};

struct Timeline {
  std::vector<BlockGroup> groups;
  std::vector<TimelinePoint> samples;
  std::vector<KeyInstant> key_instants;
  struct Mark {
    uint32_t name;
    uint64_t number;
  };
  std::vector<Mark> marks;
};

// `shares` is how many timelines the page will have. They split its budget.
Timeline timeline_of(const DeviceReport& device, size_t shares);

}  // namespace vramtap::tools
