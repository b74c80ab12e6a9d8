#include "tools/diagnose/growth/growth.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <variant>

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/growth/judge.h"

namespace vramtap::tools {
namespace {

using threshold::kFewestCalls;
using threshold::kFewestPhases;

constexpr double kMinute = 60e6;

uint64_t to_bytes(double value) { return static_cast<uint64_t>(std::min(value + 0.5, 0x1p62)); }

// The counted loop whose steps the rise spans from first to last. Null if there is none.
const Steps* steps_of(const Rise& rise, const ProcessDevice& device) {
  const bool is_in_training = rise.phases >= kFewestPhases;
  const std::optional<Steps>& steps =
      is_in_training ? device.loops.training : device.loops.trailing;
  if (!steps || !steps->is_counted) {
    return nullptr;
  }
  const auto& ends = steps->loop->steps();
  const uint64_t slack = ends[kWarmUpSteps].time() - ends[0].time();
  const pb::StackAges& history = *rise.history;
  const auto late = static_cast<int>(threshold::kLateStart.of(ends.size())) + kWarmUpSteps;
  const bool spans_it = history.stretches(0).start().time() <= ends[kWarmUpSteps].time() &&
                        rise.from.time() <= ends[late].time() &&
                        (is_in_training || rise.from.time() + slack >= ends[0].time() ||
                         history.calls() % steps->count() <= 1) &&
                        rise.until.time() >= ends[ends.size() - 3].time();
  return spans_it ? &*steps : nullptr;
}

Leak leak_of(const Rise& rise, const Leaking& ruling, const ProcessDevice& device) {
  const pb::StackAges& history = *rise.history;
  const uint64_t skipped = std::ranges::count_if(history.stretches(), [&](const pb::Stretch& one) {
    return one.start().allocations() < rise.from.allocations();
  });
  const uint64_t calls =
      history.calls() - std::min(history.calls(), skipped * history.stride() + 1);
  Leak leak{
      {rise.bytes, &device.places.at(history.stack()), device.catalog().shape(history.shape())},
      {{history.stack(), rise.bytes, history.last().time()}}};
  leak.form = ruling.form;
  leak.per_minute = !device.trace.has_times()
                        ? 0
                        : to_bytes(rise.bytes_per_call * static_cast<double>(calls) * kMinute /
                                   static_cast<double>(std::max<uint64_t>(rise.duration(), 1)));
  leak.from = rise.from.time();
  leak.until = rise.until.time();
  leak.records_graph = leak.place->stack.records_graph;
  leak.has_stopped = ruling.has_stopped;
  if (rise.phases >= kFewestPhases && rise.stretches >= 2 * rise.phases &&
      device.figures.backward_loop().count() >= 2 * rise.phases) {
    leak.jumps = rise.phases;
  } else if (const Steps* steps = steps_of(rise, device)) {
    // A stack that runs once a step may also have run once before the loop, or in a last, cut step.
    const auto count = static_cast<double>(steps->count());
    const auto all_calls = static_cast<double>(history.calls());
    const double each = all_calls / count;
    const bool is_whole = std::abs(all_calls - std::round(each) * count) <= std::round(each);
    leak.steps = steps->count();
    leak.per_step = to_bytes(rise.bytes_per_call * (is_whole ? std::round(each) : each));
  } else if (!device.trace.has_times()) {
    leak.jumps = calls + 1;
  }
  return leak;
}

Leak::Cure cure_for(const Leak& leak) {
  using Cure = Leak::Cure;
  using Form = Leak::Form;
  if (leak.form == Form::kOverhead) {
    return Cure::kFewerShapes;
  }
  const Activity& activity = leak.place->activity;
  if (makes_fft_plan(*leak.place)) {
    return can_limit_fft_plans(*leak.place) ? Cure::kLimitFftPlanCache : Cure::kFewerFftPlans;
  }
  if (activity.is_kv_cache && leak.form == Form::kJoined) {
    return Cure::kFewerTokens;
  }
  if (activity.role == Role::kModelSetUp || activity.role == Role::kOptimizerState) {
    return Cure::kDropOldModels;
  }
  return leak.form == Form::kJoined            ? Cure::kReduceBeforeJoining
         : leak.form == Form::kLargerBlock     ? Cure::kLimitInputs
         : leak.form == Form::kBacklog         ? Cure::kBoundQueue
         : leak.records_graph && !leak.kept_by ? Cure::kDetach
         : leak.form == Form::kFilled          ? Cure::kLoadLess
                                               : Cure::kDrop;
}

// Merges the stacks that differ only inside a library. The callers of a line stay apart, since only
// one caller of a helper function may leak.
std::vector<Leak> by_line(std::vector<Leak> leaks) {
  std::ranges::stable_sort(leaks, std::greater(), &Leak::bytes);
  std::vector<Leak> lines;
  std::map<std::vector<std::tuple<std::string_view, std::string_view, uint32_t>>, size_t> indexes;
  for (const Leak& leak : leaks) {
    decltype(indexes)::key_type path;
    for (const Frame& frame : leak.place->origin.path) {
      path.emplace_back(frame.file, frame.function, frame.line);
    }
    const auto [entry, is_new] = indexes.try_emplace(path, lines.size());
    if (is_new) {
      lines.push_back(leak);
      continue;
    }
    Leak& line = lines[entry->second];
    line.bytes += leak.bytes;
    line.sources.push_back(leak.sources.front());
    line.records_graph |= leak.records_graph;
    line.per_minute += leak.per_minute;
    line.per_step += line.steps == leak.steps ? leak.per_step : 0;
  }
  std::ranges::stable_sort(lines, std::greater(), &Leak::bytes);
  return lines;
}

// CUDA's plans and kernels are not blocks and have no ages, so this goes by the steps.
std::optional<Leak> find_overhead_growth(const ProcessDevice& device) {
  for (const std::optional<Steps>& steps : {device.loops.trailing, device.loops.training}) {
    const uint64_t pace = steps ? steps->overhead_growth_per_step : 0;
    const uint64_t bytes = steps ? pace * (steps->count() - kWarmUpSteps) : 0;
    if (steps && bytes >= std::max(threshold::kNotable.of(device.allocated_peak()),
                                   threshold::kSmallestOverheadLeak)) {
      const uint64_t time = std::max<uint64_t>(steps->end() - steps->warmup_end(), 1);
      Leak leak{{bytes, steps->anchor}};
      leak.form = Leak::Form::kOverhead;
      leak.per_minute = to_bytes(static_cast<double>(bytes) * kMinute / static_cast<double>(time));
      leak.per_step = steps->is_counted ? pace : 0;
      leak.steps = steps->is_counted ? steps->count() : 0;
      leak.from = steps->warmup_end();
      leak.until = steps->end();
      return leak;
    }
  }
  return std::nullopt;
}

// Gives each leak its cure and the largest one the total. Drops lines that add next to nothing.
void sum_up(const ProcessDevice& device, Growth& growth) {
  find_retainers(device, growth.leaks);
  Leak::Total total;
  for (Leak& line : growth.leaks) {
    line.cure = cure_for(line);
    total.bytes += line.bytes;
    total.per_minute += line.per_minute;
    total.per_step += line.per_step;
  }
  if (total.bytes < threshold::kSmallestLeak) {
    growth.too_small += total.bytes;
    growth.leaks.clear();
    return;
  }
  const uint64_t least = std::min({threshold::kSmallestLeak, threshold::kListedLeak.of(total.bytes),
                                   growth.leaks.front().bytes});
  std::erase_if(growth.leaks, [&](const Leak& line) { return line.bytes < least; });
  total.lines = growth.leaks.size();
  if (std::ranges::any_of(growth.leaks, [&](const Leak& line) {
        return line.steps != growth.leaks.front().steps;
      })) {
    total.per_step = 0;
  }
  const uint64_t card = device.card().total();
  const uint64_t used = device.allocated_peak() + device.overhead();
  const bool is_dry = !dry_card_of(device.process()).empty();  // its times mean nothing
  if (card > used && total.per_minute != 0 && !device.oom && !is_dry) {
    total.time_until_full = to_bytes(static_cast<double>(card - used) * kMinute /
                                     static_cast<double>(total.per_minute));
  }
  growth.leaks.front().total = total;
}

Growth judge_ages(const ProcessDevice& device, const pb::Ages& ages, bool at_oom) {
  Growth growth{.has_loop = ages.most_calls() >= kFewestCalls};
  for (const auto& [rise, ruling] : judge_rises(device, ages, at_oom)) {
    if (const auto* leaking = std::get_if<Leaking>(&ruling)) {
      growth.leaks.push_back(leak_of(rise, *leaking, device));
    } else if (std::holds_alternative<GatheredResults>(ruling)) {
      growth.too_small += rise.bytes;
    } else if (const auto* why = std::get_if<Doubt::Why>(&ruling);
               why != nullptr && (!growth.doubt || rise.bytes > growth.doubt->bytes)) {
      growth.doubt = {*why, rise.bytes, &device.places.at(rise.history->stack())};
    }
  }
  growth.leaks = by_line(std::move(growth.leaks));
  if (const std::optional<Leak> overhead = find_overhead_growth(device)) {
    growth.leaks.insert(
        std::ranges::upper_bound(growth.leaks, overhead->bytes, std::greater(), &Leak::bytes),
        *overhead);
  }
  sum_up(device, growth);
  return growth;
}

}  // namespace

Growth find_growth(const ProcessDevice& device) {
  if (!device.figures.has_ages()) {
    return {.doubt = Doubt{Doubt::Why::kNoAges}};
  }
  if (device.oom) {
    Growth growth = judge_ages(device, device.snapshot->ages(), true);
    // The job may have caught the OOM, and leaked only afterwards.
    if (!growth.leaks.empty() ||
        device.snapshot->ages().now().allocations() == device.figures.allocations()) {
      return growth;
    }
  }
  return judge_ages(device, device.figures.ages(), false);
}

uint64_t growth_per_step(const Growth& growth, const Steps& steps) {
  uint64_t bytes = 0;
  for (const Leak& leak : growth.leaks) {
    if (leak.form != Leak::Form::kOverhead && leak.from < steps.end() &&
        leak.until > steps.warmup_end()) {
      bytes += leak.steps == steps.count() ? leak.per_step : leak.bytes / steps.count();
    }
  }
  return bytes;
}

}  // namespace vramtap::tools
