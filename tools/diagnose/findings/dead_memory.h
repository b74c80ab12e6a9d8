// Blocks are held after their last use. `bytes` is their sum at the peak, or at the OOM.
#pragma once

#include "tools/attribute/usage.h"
#include "tools/diagnose/findings/duplicate_load.h"
#include "tools/diagnose/findings/late_free.h"
#include "tools/diagnose/findings/no_backward.h"
#include "tools/diagnose/release.h"
#include "tools/predict/changes/free_dead.h"
#include "tools/predict/split_levels.h"

namespace vramtap::tools {

struct DeadMemory : FindingBase {
  static constexpr std::string_view kName = "dead_memory";
  static constexpr int kRank = 5;
  std::vector<UnusedGroup> groups;  // largest first
  uint64_t allocated = 0;
  bool is_at_oom = false;
  // These know one way in which it comes about, and need no uses. This finding stands for them.
  std::vector<std::variant<NoBackward, LateFree, DuplicateLoad>> known_as;

  static const pb::Snapshot& judged_snapshot(const ProcessDevice& device) {
    const pb::Uses& uses = device.figures.uses();
    return device.oom || !uses.has_at_peak() ? *device.snapshot : uses.at_peak();
  }

  // What is dead, however little freeing it would save.
  static DeadMemory survey(const ProcessDevice& device) {
    const pb::Snapshot& snapshot = judged_snapshot(device);
    DeadMemory dead{.allocated = snapshot.allocated(), .is_at_oom = device.oom.has_value()};
    dead.name_groups(&snapshot == device.snapshot ? device.blocks : device.blocks_at(snapshot),
                     device);
    return dead;
  }

  static std::optional<DeadMemory> find(const ProcessDevice& device) {
    const std::optional<uint64_t> if_freed = peak_if_freed(device);
    const uint64_t peak = device.allocated_peak();
    const uint64_t least = (device.oom ? threshold::kDeadAtOom : threshold::kDeadSaving)
                               .of(judged_snapshot(device).allocated());
    if (!device.oom && if_freed.value_or(peak) + least > peak) {
      return std::nullopt;
    }
    DeadMemory finding = survey(device);
    if (finding.bytes < least) {
      return std::nullopt;
    }
    if (!device.oom) {
      finding.predicted = finding.predict(device, if_freed.value_or(peak));
      if (finding.predicted->bytes + least > peak) {
        return std::nullopt;
      }
    }
    finding.recognise<NoBackward>(device);
    finding.recognise<LateFree>(device);
    finding.recognise<DuplicateLoad>(device);
    return finding;
  }

  // True if one of the stacks that made the largest group is this place.
  [[nodiscard]] bool covers(const Place* other, const ProcessDevice& device) const {
    return std::ranges::any_of(groups[0].stacks,
                               [&](uint32_t stack) { return &device.places.at(stack) == other; });
  }

  [[nodiscard]] bool is_by_rhythm() const {
    return std::ranges::any_of(
        groups, [](const UnusedGroup& group) { return group.largest.is_judged_by_rhythm; });
  }

  [[nodiscard]] std::set<uint32_t> stacks() const {
    std::set<uint32_t> all;
    for (const UnusedGroup& group : groups) {
      all.insert(group.stacks.begin(), group.stacks.end());
    }
    return all;
  }

  void name_groups(Blocks blocks, const ProcessDevice& device) {
    find_unmarked_parameters(blocks);
    std::erase_if(blocks, [&](const Block& block) {
      return block.usage != Usage::kDead || block.category == Category::kWorkspace ||
             block.category == Category::kCommunication ||
             (!block.is_judged_by_rhythm && block.uses.silence() < threshold::kShortestDeath) ||
             (block.category == Category::kParameters && !is_left_behind(block));
    });
    groups = unused_groups(blocks, device.places);
    std::erase_if(groups, [&](const UnusedGroup& group) {
      return group.bytes < threshold::kDeadGroup.of(allocated) || is_bounded_cache(group);
    });
    for (const UnusedGroup& group : groups) {
      bytes += group.bytes;
    }
    if (!groups.empty()) {
      const Block& largest = groups[0].largest;
      place = largest.place;
      shape = largest.shape;
      retainer = groups[0].kept.value_or(KeptGroup{}).main;
    }
  }

  // A collection that drops its items one by one, as new ones come, keeps them in case they are
  // wanted. That none was in this run makes it no mistake.
  static bool is_bounded_cache(const UnusedGroup& group) {
    return group.kept && group.kept->main->in_collection() &&
           release_for(*group.kept) == Release::kDrop &&
           group.kept->main->role() == pb::Retainer::NONE &&
           group.ends.size() >= threshold::kFewestEvictions;
  }

  // In a job's last pass, each layer's weights are dead once it has run. That is of no use to know.
  static bool is_left_behind(const Block& weight) {
    const bool has_never_run = weight.used_at->activity.role == Role::kModelSetUp ||
                               line_of(weight.used_at->origin) == line_of(weight.place->origin);
    const bool has_rhythm = weight.uses.count >= kUsesInLoop ||
                            (has_never_run && weight.used_at->activity.role != Role::kForward);
    return weight.is_judged_by_rhythm ||
           (has_rhythm && weight.uses.silence() / 2 > weight.uses.longest_gap);
  }

  [[nodiscard]] PredictedPeak predict(const ProcessDevice& device, uint64_t if_all_freed) const {
    std::pair<uint64_t, uint64_t> step{1, 0};  // the births of an optimizer's step
    const auto dead_after = [&, own = stacks()](
                                const Lifetime& life,
                                SplitLevels::Births births) -> std::optional<uint64_t> {
      const std::optional<Moment>& since = life.uses.unused_since;
      if (!since || !own.contains(life.birth.stack) ||
          !(is_by_rhythm() || is_surely_dead(life, device.trace, device.figures))) {
        return std::nullopt;
      }
      if (!is_optimizers(device.places.at(life.uses.stack))) {
        return since->sequence;
      }
      // What an optimizer has read can be dropped only when its step is over.
      if (since->sequence < step.first || since->sequence > step.second) {
        step = {since->sequence, since->sequence};
        while (step.second + 1 < births.size() &&
               (!births[step.second + 1] ||
                is_optimizers(device.places.at(births[step.second + 1].value_or(0))))) {
          ++step.second;
        }
      }
      return step.second;
    };
    const std::optional<SplitLevels> levels =
        is_watched_whole(device.figures) ? SplitLevels::read(device, dead_after) : std::nullopt;
    const uint64_t peak = device.allocated_peak();
    return levels ? PredictedPeak{levels->peak_without_part()}
                  : PredictedPeak{std::max(if_all_freed, peak - std::min(bytes, peak)), true};
  }

  template <class Kind>
  void recognise(const ProcessDevice& device) {
    if (const std::optional<Kind> found = Kind::find(device);
        found && covers(found->place, device)) {
      known_as.emplace_back(*found);
    }
  }
};

}  // namespace vramtap::tools
