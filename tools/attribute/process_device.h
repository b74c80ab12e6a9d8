// One process's use of one device: the unit that is predicted, diagnosed and compared.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tools/attribute/categories.h"
#include "tools/attribute/failures.h"
#include "tools/attribute/steps.h"

namespace vramtap::tools {

// The figures of all the times that the process was in a region of one name.
struct RegionFigures {
  std::string_view name;
  uint64_t count;
  uint64_t peak;
  uint64_t added;
  int64_t retained;
};

struct LeakingStack {
  uint64_t until;                // its last allocation
  const pb::Retainer* retainer;  // of what it leaks; null if unknown
};

// It points into the trace and the places, which must outlive it.
struct ProcessDevice {
  ProcessDevice(const Trace& of_process, const pb::DeviceSummary& of_device, Places& its_places,
                const std::vector<Failure>& all_failures);

  const Trace& trace;
  const pb::DeviceSummary& figures;
  Places& places;
  Loops loops;
  std::vector<Failure> failures;
  std::optional<Failure> oom;    // the latest that reached the job
  const pb::Snapshot* snapshot;  // at that OOM, or else at the peak
  Blocks blocks;                 // of `snapshot`
  std::map<uint32_t, LeakingStack> leaking_stacks;

  [[nodiscard]] const Catalog& catalog() const { return trace.catalog; }
  [[nodiscard]] const pb::Process& process() const { return trace.process(); }
  [[nodiscard]] const pb::Device& card() const { return catalog().device(figures.ordinal()); }
  // Equal for the devices that are one card. A snapshot does not say which card it was on.
  using CardKey = std::tuple<std::string_view, std::string_view, const pb::DeviceSummary*>;
  [[nodiscard]] CardKey card_key() const {
    return {process().host(), card().uuid(), trace.is_snapshot() ? &figures : nullptr};
  }
  [[nodiscard]] uint64_t allocated_peak() const { return figures.allocated().peak(); }
  [[nodiscard]] bool has_census() const { return trace.summary.censuses().count() != 0; }
  [[nodiscard]] Block block_of(const Lifetime& life) const;
  // In order of address.
  [[nodiscard]] Blocks blocks_at(const pb::Snapshot& instant) const;
  // From now on, what these stacks kept counts as retained.
  void set_leaking_stacks(std::map<uint32_t, LeakingStack> stacks);
  // The OOM after which the job did no more work on the device. Null if there is none.
  [[nodiscard]] const Failure* final_oom() const;
  // True if it has an opaque pool. All that such a pool reserved counts as allocated.
  [[nodiscard]] bool allocated_is_upper_bound() const;
  // CUDA's own memory at the end; 0 if the footprint is unknown.
  [[nodiscard]] uint64_t overhead() const;
  // In the order of their first start. One that ended before the device was first used has zeros.
  [[nodiscard]] std::vector<RegionFigures> regions() const;
};

// Attributes lifetimes that are streamed, so that they agree with the device's snapshot.
class LifetimeAttributor {
 public:
  explicit LifetimeAttributor(const ProcessDevice& device);
  // For a lifetime that has died or survived: its category depends on its end.
  Block operator()(const Lifetime& life) const;

 private:
  const ProcessDevice& device_;
  std::set<std::pair<uint64_t, uint64_t>> parameters_;      // by time of birth and address
  std::set<std::pair<uint64_t, uint64_t>> dead_by_rhythm_;  // likewise
};

}  // namespace vramtap::tools
