#include "tools/attribute/usage.h"

#include <algorithm>
#include <map>

#include "tools/attribute/sites.h"

namespace vramtap::tools {
namespace {

// Ragged steps differ by about twice, so a block is overdue only after this many of its longest
// gaps.
constexpr uint64_t kOverdueGaps = 3;
// The lower quartile of the weights' gaps is a quarter of a training step, so this is two steps.
constexpr uint64_t kIdleQuartiles = 8;

bool is_cut_short(const Uses& uses, const Trace& trace, const pb::DeviceSummary& device) {
  return uses.met_oom || (!trace.ended_well() && uses.end >= device.uses().ticks());
}

bool is_model(const Block& block) {
  return block.category == Category::kParameters || block.category == Category::kOptimizer;
}

// The ticks in which the job's loop comes round: nine tenths of the bytes that are being used again
// and again never waited longer. Nothing if next to none are.
std::optional<uint64_t> length_of_round(const Blocks& blocks) {
  std::multimap<uint64_t, uint64_t> sizes_by_gap;
  uint64_t all = 0;
  uint64_t looping = 0;
  for (const Block& block : blocks) {
    all += block.size;
    if (block.uses.count >= kUsesInLoop && block.uses.silence() / 2 <= block.uses.longest_gap) {
      sizes_by_gap.emplace(block.uses.longest_gap, block.size);
      looping += block.size;
    }
  }
  uint64_t sum = 0;
  for (const auto& [gap, size] : sizes_by_gap) {
    if (sum += size; sum >= looping - looping / 10 && looping >= all / 100) {
      return gap;
    }
  }
  return std::nullopt;
}

// A block is idle if its uses around the instant are at least this far apart. It goes by the
// weights that are running, or with no weights, by all that is used again and again.
std::optional<uint64_t> shortest_idle_gap(const Blocks& blocks) {
  const bool has_weights = std::ranges::count(blocks, Category::kParameters, &Block::category) != 0;
  std::vector<uint64_t> gaps;
  for (const Block& block : blocks) {
    const Uses& uses = block.uses;
    if (uses.previous != 0 && uses.next != 0 && uses.count >= kUsesInLoop &&
        (!has_weights || block.category == Category::kParameters)) {
      gaps.push_back(uses.next - uses.previous);
    }
  }
  std::ranges::sort(gaps);
  return gaps.empty() ? std::nullopt : std::optional(kIdleQuartiles * gaps[gaps.size() / 4]);
}

// However long a forward pass is, what it saves has no use until backward.
bool awaits_backward(const Block& block, const Trace& trace) {
  const uint32_t end_phase = block.death ? block.death->phase : trace.summary.phase();
  const bool is_in_graph = block.place->stack.records_graph ||
                           (block.retainer != nullptr && block.retainer->through_graph());
  return is_in_graph && end_phase - block.birth.phase <= 1;
}

bool is_applied_gradient(const Block& block) {
  return block.category == Category::kGradients && is_optimizers(*block.used_at);
}

auto line_and_category(const Block& block) {
  return std::pair(line_of(block.place->origin), block.category);
}
using YoungestBlocks = std::map<std::pair<std::optional<Frame>, Category>, const Block*>;

// The job has finished with it, and its line has since made its successor: the last step's graph,
// or the last trial's model.
bool is_superseded(const Block& block, const YoungestBlocks& latest) {
  const Block& youngest = *latest.at(line_and_category(block));
  const bool has_served = is_model(block) ? block.uses.count >= kUsesInLoop
                                          : block.category == Category::kActivations &&
                                                block.used_at->activity.in_backward;
  return has_served && youngest.birth.phase >= block.birth.phase + 2 &&
         youngest.uses.born >= block.uses.previous;
}

// For a block whose future is not known.
Usage usage_by_rhythm(const Block& block, std::optional<uint64_t> round,
                      const YoungestBlocks& latest, const Trace& trace,
                      const pb::DeviceSummary& device) {
  const Uses& uses = block.uses;
  const bool is_overdue = round && !awaits_backward(block, trace) &&
                          uses.silence() / kOverdueGaps > std::max(uses.longest_gap, *round);
  if (!uses.unused_since) {  // it may have been used while nothing was watched
    return is_overdue && !uses.is_exposed && device.uses().unseen() == 0 ? Usage::kIdle
                                                                         : Usage::kUnknown;
  }
  // A model that has not run yet is waiting for its turn.
  const bool may_wait = is_model(block) && uses.count < kUsesInLoop;
  return is_applied_gradient(block) || is_superseded(block, latest) || (is_overdue && !may_wait)
             ? Usage::kDead
         : is_overdue ? Usage::kIdle
                      : Usage::kUnknown;
}

// What the blocks of an UnusedGroup share.
auto reason_of(const Block& block) {
  const bool is_part_of_model = block.category == Category::kGradients ||
                                block.category == Category::kKvCache ||
                                block.category == Category::kOptimizer ||
                                (block.category == Category::kActivations &&
                                 block.retainer == nullptr && block.place->stack.records_graph);
  std::string variable;
  if (block.retainer != nullptr && !is_part_of_model) {
    const bool is_weight = block.category == Category::kParameters;
    variable = is_weight ? model_of(*block.retainer) : variable_of(*block.retainer);
  }
  const bool goes_by_line = block.retainer == nullptr && !is_part_of_model;
  return std::tuple(block.usage, is_part_of_model ? block.category : Category::kOther, variable,
                    goes_by_line ? line_of(block.place->origin) : std::nullopt);
}

}  // namespace

bool is_surely_dead(const Lifetime& life, const Trace& trace, const pb::DeviceSummary& device) {
  return life.uses.unused_since && !trace.has_gap() && !is_cut_short(life.uses, trace, device);
}

void judge_usage(Blocks& blocks, const Place* running, const Trace& trace,
                 const pb::DeviceSummary& device) {
  if (!device.has_uses() || trace.has_gap()) {
    return;
  }
  const std::optional<uint64_t> round = length_of_round(blocks);
  const std::optional<uint64_t> idle_gap = shortest_idle_gap(blocks);
  YoungestBlocks latest;
  for (const Block& block : blocks) {
    const Block*& youngest = latest[line_and_category(block)];
    youngest = youngest == nullptr || youngest->birth.time < block.birth.time ? &block : youngest;
  }
  for (Block& block : blocks) {
    const Uses& uses = block.uses;
    if (uses.count == 0) {
      continue;
    }
    if (uses.next != 0) {
      const bool is_idle = idle_gap && uses.previous != 0 &&
                           uses.next - uses.previous >= *idle_gap && !uses.is_exposed &&
                           device.uses().unseen() == 0 && !awaits_backward(block, trace);
      block.usage = is_idle ? Usage::kIdle : Usage::kInUse;
    } else if (block.category == Category::kGradients && running != nullptr &&
               is_optimizers(*running)) {
      block.usage = Usage::kInUse;  // the optimizer drops none until its step is over
    } else if (is_surely_dead(block, trace, device)) {
      block.usage = Usage::kDead;
    } else {
      block.usage = usage_by_rhythm(block, round, latest, trace, device);
      block.is_judged_by_rhythm = true;
    }
  }
}

std::vector<UnusedGroup> unused_groups(const Blocks& blocks, Places& places) {
  std::map<decltype(reason_of(Block{})), Blocks> alike;
  for (const Block& block : blocks) {
    if (block.usage >= Usage::kIdle) {
      alike[reason_of(block)].push_back(block);
    }
  }
  std::vector<UnusedGroup> groups;
  for (const auto& [reason, members] : alike) {
    const LargestLine line = largest_line(members);
    UnusedGroup& group = groups.emplace_back(
        UnusedGroup{members[0].usage, line.total, members.size(), *line.blocks[0]});
    group.freed_at = group.largest.death ? &places.at(group.largest.death->stack) : nullptr;
    group.kept = kept_together(members);
    for (const Block& block : members) {
      group.stacks.insert(block.birth.stack);
      group.ends.insert(block.uses.end);
    }
  }
  std::ranges::stable_sort(groups, std::greater(), &UnusedGroup::bytes);
  return groups;
}

UsageSums usage_sums(const Blocks& blocks) {
  UsageSums sums;
  for (const Block& block : blocks) {
    (block.usage == Usage::kDead    ? sums.dead
     : block.usage == Usage::kIdle  ? sums.idle
     : block.usage == Usage::kInUse ? sums.in_use
                                    : sums.unknown) += block.size;
    sums.has_rhythm_judgement |= block.usage == Usage::kDead && block.is_judged_by_rhythm;
  }
  return sums;
}

}  // namespace vramtap::tools
