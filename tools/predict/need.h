// How much free memory a device's work needs. The summary gives bounds; replay.h narrows them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "tools/attribute/frameworks/pools.h"
#include "tools/attribute/process_device.h"
#include "tools/load/allocator_settings.h"
#include "tools/load/lifetime_reader.h"
#include "tools/predict/margin.h"

namespace vramtap::tools {

enum class Bound : uint8_t { kExact, kAtLeast, kAtMost, kEstimate };

// For a process that NVML did not show.
inline constexpr uint64_t kAssumedOverhead = uint64_t{1} << 30;

struct Required {
  uint64_t least = 0;
  std::optional<uint64_t> most;  // nothing if the run did not get to its end
  bool lacks_overhead = false;
  std::optional<Margin> margin;       // of a dry run: a real card's need may lie that far outside
  std::optional<uint64_t> completed;  // had the job got through the step in which it ran out

  [[nodiscard]] Bound bound() const {
    return completed && !lacks_overhead ? Bound::kEstimate
           : !most || lacks_overhead    ? Bound::kAtLeast
           : margin                     ? Bound::kEstimate
           : *most == least             ? Bound::kExact
                                        : Bound::kAtMost;
  }
  [[nodiscard]] uint64_t bytes() const {
    return bound() == Bound::kAtLeast ? least : most.value_or(completed.value_or(least));
  }
  [[nodiscard]] uint64_t lowest() const { return margin.value_or(Margin{}).lowest(least); }
  [[nodiscard]] std::optional<uint64_t> highest() const {
    return most ? margin.value_or(Margin{}).highest(*most + (lacks_overhead ? kAssumedOverhead : 0))
                : std::nullopt;
  }
  // The figure to plan with.
  [[nodiscard]] uint64_t enough() const {
    return highest().value_or(most.value_or(completed.value_or(least)) +
                              (lacks_overhead ? kAssumedOverhead : 0));
  }
  // The same job with other settings, under which it needs `other` as far as it got. True if the
  // rest of its step would still not fit.
  [[nodiscard]] bool fails_later_with(const Required& other, uint64_t free) const {
    return completed && *completed - least + other.least > free;
  }
  // Nothing if the bounds do not tell.
  [[nodiscard]] std::optional<bool> fits_in(uint64_t free) const {
    return free < lowest()                 ? std::optional(false)
           : highest() && free >= enough() ? std::optional(true)
                                           : std::nullopt;
  }
};

// What a job has on the card at one instant.
struct CardUse {
  uint64_t pool = 0;  // reserved by the modelled pool
  uint64_t pool_in_use = 0;
  uint64_t outside = 0;  // direct allocations and other pools
  uint64_t overhead = 0;

  [[nodiscard]] uint64_t total() const { return pool + outside + overhead; }
};

// How well the model reproduces the recorded run.
struct Audit {
  uint64_t requests = 0;
  uint64_t worst_error = 0;  // in reserved bytes, after any request
  uint64_t recorded_peak = 0;
  uint64_t replayed_peak = 0;
  bool same_ooms = true;

  [[nodiscard]] uint64_t peak_error() const {
    return std::max(recorded_peak, replayed_peak) - std::min(recorded_peak, replayed_peak);
  }
  // A model that is a little off here may be far off on a smaller card.
  [[nodiscard]] bool is_trusted() const { return worst_error == 0 && same_ooms; }
};

struct SettingsWhatIf {
  std::string settings;  // the whole value of the allocator's variable
  Required required;
  // Whether the failed request is served within the card or the cap that the job had. Nothing if
  // there was no OOM, or if that room is unknown.
  std::optional<bool> averts_oom;

  // Settings are recommended in this order. Expandable segments win a near tie, since they also
  // serve sizes that this run did not get to, and do not give segments back to make room.
  [[nodiscard]] uint64_t bytes_for_ranking() const {
    const bool expands = settings.find(kExpandableSetting) != std::string::npos;
    return required.bytes() - (expands ? required.bytes() / 100 : 0);
  }
};

struct PoolNeed {
  std::string_view name;
  Required required;
  bool is_modelled;
  uint64_t fails_at = 0;  // a cap just below `required` at which it fails; 0 if none is known
};

// What a reader should know about a figure. output/text/need.cpp has the words.
enum class Caveat : uint8_t {
  kRanOut,
  kEndedEarly,
  kEndsAtDump,  // of a snapshot
  kIncomplete,
  kCaughtOoms,
  kLeaks,
  kOverheadUnknown,
  kUnmodelledPool,
  kFollowsCard,
  kUnmapped,
  kManaged,
  kDeferredFrees,
  kModelDisagrees,
  kSettingsUnknown,
  kRejects,
  kSearchCut,
  kWorkspaceIsLast,
};

// How far other orders of addresses move a dry run's figures.
struct AddressMargins {
  Margin reserved;
  Margin required;
};

// How the job's allocator behaved, as a replay confirmed it.
struct ReplayedAllocator {
  AllocatorSettings settings;  // with the job's own changes
  std::string text;            // of the settings with which it started
  bool addresses_descend = false;
  Excerpt excerpt;  // that was replayed
};

struct Need {
  Required required;
  AddressMargins by_address;            // of a dry run; `required.margin` includes its part
  uint64_t least_with_any_setting = 0;  // a lower bound that no allocator setting changes
  std::vector<PoolNeed> pools;
  std::vector<Caveat> caveats;
  // The job asked how much was free, and then took a large share of that.
  struct CardSized {
    uint64_t bytes;
    uint64_t free;  // as the job was told
    const Place* place;
  };
  std::optional<CardSized> card_sized;

  // From a replay.
  bool is_replayed = false;
  std::optional<Audit> audit;
  std::optional<ReplayedAllocator> allocator;  // only if there is no private pool
  std::optional<CardUse> tightest;
  // With less free than this, the cache may be in the way when CUDA loads a kernel. 0 if `required`
  // is already enough for that.
  uint64_t safe_for_kernels = 0;
  struct Refusal {
    uint64_t bytes;  // 0 if it is a direct allocation
    const Place* place;
    const pb::Shape* shape;
  };
  std::optional<Refusal> just_below;  // the request that fails with a little less than `required`
  std::vector<SettingsWhatIf> what_ifs;  // best first
  std::optional<Required> if_freed;      // had each block been freed at its last use

  [[nodiscard]] bool has(Caveat caveat) const { return std::ranges::count(caveats, caveat) != 0; }
  // On a smaller card, a card-sized part would shrink. This takes it off the lower bound.
  void allow_for_card_sized() {
    required.least -= card_sized ? std::min(required.least, card_sized->bytes) : 0;
  }
};

// Null unless the device has the pool that is modelled, and it told enough to be replayed.
const pb::PoolSummary* modelled_pool(const pb::DeviceSummary& figures);

// Findings that limit what a need means.
struct NeedQualifiers {
  bool leaks = false;
  bool preallocates = false;  // a pool takes a share of whatever card it is on
  std::optional<Margin> margin;
};
// From the summary alone.
Need bound_need(const ProcessDevice& device, NeedQualifiers qualifiers);

}  // namespace vramtap::tools
