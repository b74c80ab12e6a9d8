// Something about a device's memory that the user should know. render/advice.cpp has the words.
#pragma once

#include <functional>
#include <optional>

#include "tools/analysis/inventory.h"
#include "tools/analysis/steps.h"

namespace vramtap::analysis {

// The comments say what `bytes`, `count` and `reference` are.
enum class FindingKind : uint8_t {
  // For each, `bytes` is the request.
  kOomLimit,
  kOomOversized,
  kOomGrowth,
  kOomFragmentation,
  kOomOtherPool,
  kOomOtherProcess,
  kOomCapacity,

  kGrowth,                // what was gained
  kNoBackward,            // kept for a backward that never came; –; the peak
  kDuplicateLoad,         // the second copy
  kLateFree,              // held too long; from how many steps
  kWarmUpSpike,           // above the steady peak; –; the steady peak
  kOptimizerTemporaries,  // the temporaries; –; the peak
  kUpcastCopy,            // the copy; –; the peak
  kRepeatedBuffers,       // all of them; how many sets
  kIdleCache,             // reserved beyond allocated; –; the allocated peak
  kPendingFrees,          // the most that waited
  kPreallocation,         // the reservation; the most in use; the card
  kPinnedRounding,        // the block; –; the tensor
  kIdleContext,           // the footprint
};

// How fast one line's memory grows. Times are microseconds.
struct Leak {
  enum class Form : uint8_t {
    kKept,         // its blocks stay alive
    kFilled,       // likewise, in a loop that does little else
    kBacklog,      // its blocks are freed more slowly than they are made
    kJoined,       // each result is concatenated to all the earlier ones
    kLargerBlock,  // each block is replaced by a larger one
    kOverhead,     // CUDA's own memory, and no block
  };
  // Of all the lines that grow.
  struct Total {
    size_t lines = 0;
    uint64_t bytes = 0;
    uint64_t per_minute = 0;
    uint64_t per_step = 0;
    std::optional<uint64_t> time_until_full;  // of the card, with nothing else on it
  };
  Form form = Form::kKept;
  uint64_t per_minute = 0;
  uint64_t per_step = 0;  // 0, as `steps` is, unless it grew all through a loop that was counted
  uint64_t steps = 0;
  uint64_t stairs = 0;  // if it grew on a few occasions between steps, how many
  uint64_t from = 0;
  uint64_t until = 0;
  bool records_graph = false;  // autograd is on at this line
  bool has_stopped = false;    // its loop ended, and the job went on
  std::optional<Total> total;  // on the largest line only
};

// Where a pool's memory lay when it had reserved most.
struct IdleCache {
  enum class Cause : uint8_t { kUnknown, kPrivatePools, kStreams, kSizes };
  Cause cause = Cause::kUnknown;
  uint64_t count = 0;     // of the private pools, the streams or the sizes of segments
  uint64_t bytes = 0;     // in private pools, or on all streams but the busiest
  uint64_t segments = 0;  // that hold those
  uint64_t graphs = 0;    // that the job captured; 0 also in format 1
};

struct Finding {
  FindingKind kind;
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t reference = 0;
  const Place* place = nullptr;  // where the memory was allocated
  const pb::Shape* shape = nullptr;
  std::string_view name;           // of a pool, or of the variant of its kind
  std::optional<double> fraction;  // of the card, that would have been enough
  Leak leak;                       // for growth
  IdleCache cache;
  std::string_view setting;  // that the job's version of its framework has for this, if any
};

// What the detectors know about one device.
struct Evidence {
  const pb::Summary& summary;
  const pb::DeviceSummary& figures;
  Places& places;
  Loops loops;
  // At the OOM that has a verdict, if there is one; else at the peak.
  const pb::Snapshot& snapshot;
  Inventory inventory;
  bool at_oom;
};

// Of the items that pass, those on the line that holds most.
struct Blame {
  uint64_t total = 0;  // on all lines
  uint64_t bytes = 0;
  std::vector<const Item*> items;  // largest first

  [[nodiscard]] Finding finding(FindingKind kind, uint64_t finding_bytes) const {
    return {.kind = kind,
            .bytes = finding_bytes,
            .place = items.empty() ? nullptr : items.front()->place,
            .shape = items.empty() ? nullptr : items.front()->shape};
  }
};
Blame blame(const Inventory& inventory, const std::function<bool(const Item&)>& passes);

inline constexpr uint64_t kMiB = uint64_t{1} << 20;

}  // namespace vramtap::analysis
