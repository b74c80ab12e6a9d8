// Which lines leak. The report, top, check and fit all take their answer from here.
//
// A line leaks if some of what it made in each stretch of its run is still alive. Loading data,
// filling a cache and running a model's layers look like that for a while, so each rise is also
// judged by what the rest of the job did during it and after it.
#pragma once

#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

// One line's memory keeps growing. `bytes` is what it has gained. Times are in microseconds.
struct Leak : FindingBase {
  static constexpr std::string_view kName = "growth";
  static constexpr int kRank = 0;

  enum class Form : uint8_t {
    kKept,         // its blocks stay alive
    kFilled,       // likewise, in a loop that does little else
    kBacklog,      // its blocks are freed more slowly than they are made
    kJoined,       // each result is concatenated to all the earlier ones
    kLargerBlock,  // each block is replaced by a larger one
    kOverhead,     // CUDA's own memory, and no block
  };
  enum class Cure : uint8_t {
    kFewerShapes,
    kFewerFftPlans,
    kLimitFftPlanCache,
    kFewerTokens,
    kDropOldModels,
    kReduceBeforeJoining,
    kLimitInputs,
    kBoundQueue,
    kDetach,
    kLoadLess,
    kDrop,
  };
  // Of all the lines that grow.
  struct Total {
    size_t lines = 0;
    uint64_t bytes = 0;
    uint64_t per_minute = 0;
    uint64_t per_step = 0;
    std::optional<uint64_t> time_until_full;  // of the card, with nothing else on it
  };

  // One of the stacks that make up the line.
  struct Source {
    uint32_t stack;
    uint64_t bytes;
    uint64_t until;
  };

  std::vector<Source> sources;
  // Its figures are those of all the lines that the same variable keeps.
  std::optional<KeptGroup> kept_by;
  Form form = Form::kKept;
  Cure cure = Cure::kDrop;
  uint64_t per_minute = 0;  // 0 if a snapshot has no times
  uint64_t per_step = 0;    // this and `steps` are 0 unless it grew all through a counted loop
  uint64_t steps = 0;
  uint64_t jumps = 0;  // if it grew on a few occasions between steps, how many
  uint64_t from = 0;
  uint64_t until = 0;
  bool records_graph = false;  // autograd is on at this line
  bool has_stopped = false;    // its loop ended, and the job went on
  std::optional<Total> total;  // on the largest line only
};

// Memory rose, and the trace does not show whether that is a leak.
struct Doubt {
  enum class Why : uint8_t {
    kNoAges,       // a thinned trace of format 1, which has no ages
    kFewCalls,     // too few to tell a loop from a list
    kMayBeSetUp,   // it may be loading what the job needs
    kMayBeLayers,  // it may be a single call of a model
    kLateState,    // of an optimizer, for weights that may have begun to train late
    kMayLevelOff,  // it rises ever more slowly, as a cache does
    kOneSequence,  // a KV cache, in a job that generated only once
    kLargerBlock,  // it may be inputs that are sorted by size
    kNoStacks,     // it stopped, and without stacks a cache cannot be told from a loop that ended
  };
  Why why;
  uint64_t bytes = 0;
  const Place* place = nullptr;
};

struct Growth {
  std::vector<Leak> leaks;     // one for each line and its callers, largest first
  std::optional<Doubt> doubt;  // the largest
  uint64_t too_small = 0;      // bytes that rose like a leak, but are too few to count
  bool has_loop = false;       // some stack ran often enough to show a leak

  [[nodiscard]] bool is_steady() const { return leaks.empty() && !doubt && too_small == 0; }
};

// As of the device's OOM, if memory was growing then. Otherwise as of the end.
Growth find_growth(const ProcessDevice& device);

// Gives each leak its retainer, if a census saw enough of it.
void find_retainers(const ProcessDevice& device, std::vector<Leak>& leaks);

std::map<uint32_t, LeakingStack> leaking_stacks_of(const Growth& growth);

// What the leaks add in each of `steps`, on average.
uint64_t growth_per_step(const Growth& growth, const Steps& steps);

}  // namespace vramtap::tools
