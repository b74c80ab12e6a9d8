// What changed between two runs, each taken at its peak of allocated bytes. It points into both
// reports, which must outlive it.
#pragma once

#include "tools/report/report.h"

namespace vramtap::tools {

// Which process and device of one run goes with which of another.
struct Pairing {
  std::vector<std::pair<const DeviceReport*, const DeviceReport*>>
      pairs;  // in the order of the first run
  Devices only_first;
  Devices only_second;
};

Pairing pair_up(const Report& first, const Report& second);

// docs/comparing-runs.md says what each means.
enum class ChangeKind : uint8_t {
  kNew,
  kGone,
  kMoreBlocks,
  kFewerBlocks,
  kHeldLonger,
  kFreedSooner,
  kPeakMoved,
  kLargerBlocks,
  kSmallerBlocks,
  kShape,
  kDtype,
  kRounding,
};
inline constexpr std::array<std::string_view, 12> kChangeNames = {
    "new",        "gone",          "more_blocks",    "fewer_blocks", "held_longer", "freed_sooner",
    "peak_moved", "larger_blocks", "smaller_blocks", "shape",        "dtype",       "rounding"};

enum class Phase : uint8_t { kUnknown, kSetUp, kForward, kBackward, kOptimizer };
inline constexpr std::array<std::string_view, 5> kPhaseNames = {"", "setup", "forward", "backward",
                                                                "optimizer"};

// The phase of the allocation that made the peak.
Phase peak_phase_of(const DeviceReport& device);

inline int64_t change_in(uint64_t before, uint64_t after) {
  return static_cast<int64_t>(after - before);
}

// A damaged trace may hold any size, and at the ends of int64_t both std::abs and + overflow.
inline uint64_t size_of_change(int64_t change) {
  return change < 0 ? 0 - static_cast<uint64_t>(change) : change;
}
inline int64_t sum_of_changes(int64_t one, int64_t other) {
  return static_cast<int64_t>(static_cast<uint64_t>(one) + other);
}

// What one site holds in one run.
struct SiteBlocks {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::optional<Block> example;  // the largest of the blocks that the other run lacks
  bool are_alike = true;         // all its blocks have one size and shape
};

struct SiteChange {
  SiteBlocks before;
  SiteBlocks after;
  Block shown;  // the later run's example, if it has one
  std::vector<ChangeKind> changes;

  [[nodiscard]] int64_t delta() const { return change_in(before.bytes, after.bytes); }
};

// Something other than memory that differs between the runs. A value that one lacks is empty.
struct Difference {
  enum class What : uint8_t { kGpu, kCommand, kSetting, kPackage };
  What what;
  std::string_view name;    // of a variable or a package
  std::string_view before;  // likewise only for those; the GPU and the command are in the pair
  std::string_view after;
};

// The bytes of a retainer or a module at each peak.
struct PathChange {
  std::string path;                // empty for the blocks that have none
  std::vector<std::string> steps;  // its parts
  uint64_t before = 0;
  uint64_t after = 0;

  [[nodiscard]] int64_t delta() const { return change_in(before, after); }
};

// By size of change; they add up to that of the allocated peak. Numbered modules that changed alike
// are folded.
std::vector<PathChange> changed_retainers(const Blocks& before, const Blocks& after);
std::vector<PathChange> changed_modules(const Blocks& before, const Blocks& after);

struct PairDiff {
  const DeviceReport& before;
  const DeviceReport& after;
  std::vector<Difference> differences;
  std::vector<SiteChange> sites;  // by size of change; they add up to that of the allocated peak
  std::vector<PathChange> retainers;
  std::vector<PathChange> modules;

  [[nodiscard]] int64_t allocated() const {
    return change_in(before.allocated_peak(), after.allocated_peak());
  }
  // The same between the instants that the two reports chose.
  [[nodiscard]] int64_t between_instants() const {
    return change_in(before.chosen->allocated(), after.chosen->allocated());
  }
};

// If either trace is trimmed, there are no sites, retainers or modules.
PairDiff compare_pair(const DeviceReport& before, const DeviceReport& after);

// `before` or `after` is empty if that run lacks the region.
struct RegionChange {
  std::string_view name;
  std::optional<RegionFigures> before;
  std::optional<RegionFigures> after;

  [[nodiscard]] int64_t added() const {
    return change_in(before ? before->added : 0, after ? after->added : 0);
  }
};

// Those whose figures differ, by the size of the change in what they added.
std::vector<RegionChange> changed_regions(const PairDiff& pair);

struct Diff {
  const Report* before;
  const Report* after;
  std::vector<PairDiff> pairs;
  Devices only_before;
  Devices only_after;
};

// Of many pairs, only the one whose peak changed most is shown in full.
struct ShownPairs {
  std::vector<const PairDiff*> in_order;
  size_t in_full;
};
ShownPairs pairs_to_show(const Diff& diff);

// With `pid`, only that process of either run, and its partner. Throws std::invalid_argument if
// there is none.
Diff compare(const Report& before, const Report& after, std::optional<int> pid);

}  // namespace vramtap::tools
