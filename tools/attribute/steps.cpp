#include "tools/attribute/steps.h"

#include <map>
#include <span>

#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {
namespace {

// Bytes a step, or 0. The overhead must rise at a similar pace in the third and fourth quarters,
// and up to the very end. That rules out a library that loads late, and a plan cache that fills.
uint64_t steady_rise_of_overhead(const pb::Loop& loop) {
  std::vector<uint64_t> levels;
  std::vector<uint64_t> steps;
  for (int index = kWarmUpSteps; index < loop.steps_size(); ++index) {
    levels.push_back(loop.steps(index).overhead());
    steps.push_back(loop.steps(index).last());
  }
  if (levels.size() < kFewestStepsForGrowth) {
    return 0;
  }
  const size_t last = levels.size() - 1;
  const size_t half = last / 2;
  const size_t late = (half + last) / 2;
  const auto pace = [&](size_t from, size_t to) -> uint64_t {
    const uint64_t before = std::ranges::max(std::span(levels).first(from + 1));
    const uint64_t after = std::ranges::min(std::span(levels).subspan(to));
    return after > before && steps[to] > steps[from] ? (after - before) / (steps[to] - steps[from])
                                                     : 0;
  };
  const uint64_t earlier = pace(half, late);
  const uint64_t later = pace(late, last);
  return std::min(earlier, later) >= std::max(earlier, later) / 4 && earlier != 0 &&
                 pace(last - std::max<size_t>(levels.size() / 12, 1), last) != 0
             ? pace(half, last)
             : 0;
}

std::optional<Steps> measure(const pb::Loop& loop) {
  if (loop.steps_size() <= kWarmUpSteps) {
    return std::nullopt;
  }
  Steps steps{.loop = &loop};
  for (int index = 0; index < loop.steps_size(); ++index) {
    uint64_t& peak = index < kWarmUpSteps ? steps.warmup_peak : steps.steady_peak;
    peak = std::max(peak, loop.steps(index).high());
  }
  if (loop.steps(kWarmUpSteps).has_overhead()) {
    steps.overhead_growth_per_step = steady_rise_of_overhead(loop);
  }
  return steps;
}

// The stacks that still repeat near the end, and span at least half of the longest such span.
std::vector<const pb::Recurrence*> final_recurrences(const pb::DeviceSummary& figures,
                                                     Places& places) {
  const auto span = [](const pb::Recurrence* one) { return one->last() - one->first(); };
  std::vector<const pb::Recurrence*> found;
  uint64_t widest = 1;
  for (const pb::Recurrence& one : figures.recurrences()) {
    const Activity& activity = places.at(one.stack()).activity;
    const Role role = activity.is_probe ? Role::kScratch : activity.role;
    const uint64_t since = figures.allocations() - one.last();
    if ((role == Role::kPlain || role == Role::kForward) && one.count() > 1 &&
        since <= std::max(3 * span(&one) / (one.count() - 1), span(&one) / 3)) {
      found.push_back(&one);
      widest = std::max(widest, span(&one));
    }
  }
  std::erase_if(found, [&](const pb::Recurrence* one) { return span(one) < (widest + 1) / 2; });
  // One that had ended before another began is of an earlier loop.
  uint64_t latest_start = 0;
  for (const pb::Recurrence* one : found) {
    latest_start = std::max(latest_start, one->first());
  }
  std::erase_if(found, [&](const pb::Recurrence* one) { return one->last() < latest_start; });
  return found;
}

std::optional<Steps> find_trailing(const pb::DeviceSummary& figures, Places& places) {
  const std::vector<const pb::Recurrence*> all = final_recurrences(figures, places);
  const auto is_outside = [&](const pb::Recurrence* one) {
    return places.at(one->stack()).activity.role == Role::kPlain;
  };
  // Most lines of a loop's body run once a step, so their commonest count is the number of steps.
  // A line inside a model runs at least once a step, so there the lowest count is taken.
  std::map<uint64_t, std::vector<const pb::Recurrence*>> outside;
  const pb::Recurrence* chosen = nullptr;
  for (const pb::Recurrence* one : all) {
    if (!one->frees() && is_outside(one)) {
      outside[one->count()].push_back(one);
    } else if (!one->frees() && (chosen == nullptr || one->count() < chosen->count())) {
      chosen = one;
    }
  }
  // Native code has no modules by which to tell its layers, so there the outermost loop is taken.
  if (!outside.empty() &&
      places.at(outside.begin()->second.front()->stack()).stack.python_chain == 0) {
    chosen = outside.begin()->second.front();
  } else if (!outside.empty()) {
    chosen = std::ranges::max_element(outside, {}, [](const auto& entry) {
               return entry.second.size();
             })->second.front();
  }
  const auto loop =
      std::ranges::find(figures.loops(), chosen != nullptr ? chosen->count() : 0, &pb::Loop::count);
  std::optional<Steps> steps =
      chosen != nullptr && loop != figures.loops().end() ? measure(*loop) : std::nullopt;
  if (steps) {
    steps->anchor = &places.at(chosen->stack());
    steps->repeats_outside_model = std::ranges::any_of(all, is_outside);
    steps->frees = std::ranges::any_of(all, &pb::Recurrence::frees);
    steps->is_counted = steps->repeats_outside_model && !steps->anchor->stack.is_whole_line &&
                        !shares_stack_between_buffers(*steps->anchor);
  }
  // With autograd on and nothing repeating outside the model, these are one forward pass's layers.
  return steps && !steps->repeats_outside_model && steps->anchor->stack.may_record_graph
             ? std::nullopt
             : steps;
}

}  // namespace

Loops find_loops(const pb::DeviceSummary& figures, Places& places) {
  Loops loops{measure(figures.backward_loop()), find_trailing(figures, places)};
  if (loops.training) {
    loops.training->by_backward = loops.training->repeats_outside_model = loops.training->frees =
        true;
    loops.training->is_counted = true;
  }
  return loops;
}

}  // namespace vramtap::tools
