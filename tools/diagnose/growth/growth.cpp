#include "tools/diagnose/growth/growth.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <variant>

#include "proto/trace/phase.h"
#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/growth/rise.h"

namespace vramtap::tools {
namespace {

using threshold::kFewestCalls;
using threshold::kFewestPhases;
using threshold::kShutdown;

constexpr double kMinute = 60e6;

uint64_t to_bytes(double value) { return static_cast<uint64_t>(std::min(value + 0.5, 0x1p62)); }

Leak::Form kept_form(const Rise& rise) {
  return rise.form == Rise::Form::kBacklog ? Leak::Form::kBacklog : Leak::Form::kKept;
}

bool run_together(const Rise& one, const Rise& other) {
  const auto covers = [](const Rise& outer, const Rise& inner) {
    return outer.from.allocations() <= inner.middle() &&
           inner.middle() <= outer.until.allocations();
  };
  return covers(one, other) && covers(other, one);
}

struct Healthy {};
struct GatheredResults {};  // a loop's results, which are small, and were put together after it
struct Leaking {
  Leak::Form form;
  bool has_stopped;
};
using Ruling = std::variant<Healthy, GatheredResults, Leaking, Doubt::Why>;

// Judges the rises of one device, as of one instant.
class RiseJudge {
 public:
  RiseJudge(const ProcessDevice& device, const pb::Ages& ages, bool at_oom)
      : device_(device), now_(ages.now()), at_oom_(at_oom) {
    for (const pb::StackAges& history : ages.stacks()) {
      // What had been given back played no part in an OOM.
      if (const std::optional<Rise> rise = find_rise(history);
          rise && (!at_oom || history.held() >= rise->bytes / 2)) {
        rises_.push_back(*rise);
      }
    }
  }

  [[nodiscard]] const std::vector<Rise>& rises() const { return rises_; }

  // If a rise is in doubt but another stack of the same loop leaks, it leaks too.
  [[nodiscard]] Ruling rule_on(const Rise& rise) const {
    const Ruling own = rule_on_alone(rise);
    if (!std::holds_alternative<Doubt::Why>(own) || rise.form == Rise::Form::kLargerBlock) {
      return own;
    }
    for (const Rise& other : rises_) {
      if (other.history->calls() != rise.history->calls() || !run_together(rise, other)) {
        continue;
      }
      if (const Ruling ruling = rule_on_alone(other); std::holds_alternative<Leaking>(ruling)) {
        return ruling;
      }
    }
    return own;
  }

 private:
  [[nodiscard]] Ruling rule_on_alone(const Rise& rise) const {
    const bool is_in_training = rise.phases >= kFewestPhases;
    if (rise.has_levelled) {
      const bool may_hide_a_loop = rise.history->stack() == 0 && is_notable(rise) &&
                                   rise.stretches >= threshold::kFewestRisingStretches &&
                                   !(is_loading(rise) && is_followed_by_more(rise));
      return may_hide_a_loop ? Ruling(Doubt::Why::kNoStacks) : Healthy{};
    }
    if (its_loop_ran_on(rise) || rise.replaces_other_memory ||
        (is_in_training ? rise.history->training_went_on() : is_one_call_or_done_with(rise))) {
      return Healthy{};
    }
    if (rise.form == Rise::Form::kLargerBlock) {
      return rule_on_larger_block(rise);
    }
    if (!is_notable(rise) && joins_blocks(device_.places.at(rise.history->gathered_by()))) {
      return GatheredResults{};
    }
    const Ruling ruling = is_in_training ? rule_on_training(rise) : rule_on_loop(rise);
    if (rise.has_slowed && !at_oom_ && std::holds_alternative<Leaking>(ruling)) {
      return is_worth_telling(rise) ? Ruling(Doubt::Why::kMayLevelOff) : Healthy{};
    }
    return ruling;
  }

  [[nodiscard]] const Place& place_of(const Rise& rise) const {
    return device_.places.at(rise.history->stack());
  }

  [[nodiscard]] bool has_stopped(const Rise& rise) const {
    return now_.allocations() > rise.history->due() ||
           (!at_oom_ && now_.time() - rise.until.time() > 2 * rise.pause_time + kShutdown);
  }

  [[nodiscard]] bool is_main_work(const Rise& rise) const {
    return rise.bytes_taken() >= threshold::kMainWork.of(now_.bytes_taken());
  }

  // What all the stacks of its loop keep together.
  [[nodiscard]] uint64_t kept_with(const Rise& rise) const {
    uint64_t bytes = 0;
    for (const Rise& other : rises_) {
      bytes += run_together(rise, other) ? other.bytes : 0;
    }
    return bytes;
  }

  [[nodiscard]] bool is_notable(const Rise& rise) const {
    return kept_with(rise) >= threshold::kNotable.of(device_.allocated_peak());
  }

  [[nodiscard]] bool is_worth_telling(const Rise& rise) const {
    return is_main_work(rise) || is_notable(rise);
  }

  // The stack stopped while most of what ran with it went on, as when a cache is full.
  [[nodiscard]] bool its_loop_ran_on(const Rise& rise) const {
    const uint64_t others =
        rise.bytes_taken() - std::min(rise.bytes_taken(), rise.history->bytes_taken());
    return now_.allocations() > rise.history->due() && rise.history->ended_with_it() < others / 2;
  }

  // True if a stack with this role was repeating for a while before the rise's middle, and at it.
  [[nodiscard]] bool recurs_with(const Rise& rise, Role role) const {
    const uint64_t early = rise.from.allocations() + (rise.middle() - rise.from.allocations()) / 2;
    return std::ranges::any_of(device_.figures.recurrences(), [&](const pb::Recurrence& one) {
      return one.first() <= (early + rise.middle()) / 2 && one.last() >= rise.middle() &&
             device_.places.at(one.stack()).activity.role == role;
    });
  }

  [[nodiscard]] bool rises_with(const Rise& rise, Role role) const {
    return std::ranges::any_of(rises_, [&](const Rise& other) {
      return place_of(other).activity.role == role && run_together(rise, other);
    });
  }

  // Optimizer state that rises with no new model, and is no more than Adam keeps for the weights.
  [[nodiscard]] bool may_be_late_state(const Rise& rise) const {
    if (place_of(rise).activity.role != Role::kOptimizerState ||
        rises_with(rise, Role::kModelSetUp)) {
      return false;
    }
    const Categories held = add_up(device_.blocks);
    return held[Category::kOptimizer] <=
           threshold::kMostOptimizerState.of(held[Category::kParameters]);
  }

  // True if the rise is a single call that makes a block for each weight or layer. Also true if the
  // job used what the loop had made, freed it and went on.
  [[nodiscard]] bool is_one_call_or_done_with(const Rise& rise) const {
    const Place& place = place_of(rise);
    const pb::StackAges& history = *rise.history;
    const Role role = place.activity.role;
    const bool is_in_a_loop = role == Role::kPlain || role == Role::kForward ||
                              recurs_with(rise, Role::kForward) ||
                              ((role == Role::kWorkspace || role == Role::kCommunication) &&
                               recurs_with(rise, Role::kPlain));
    if (place.activity.in_backward || !is_in_a_loop) {
      return true;
    }
    return history.has_emptied() &&
           (trace::is_backward(history.emptied().phase()) ||
            now_.bytes_taken() - history.emptied().bytes_taken() >= rise.bytes_taken());
  }

  // True if the loop keeps much of what it allocates. Its longest pause is left out, since a job
  // may load on two occasions.
  [[nodiscard]] bool is_loading(const Rise& rise) const {
    return kept_with(rise) >= threshold::kKeptByLoader.of(rise.bytes_taken() - rise.pause_bytes);
  }

  [[nodiscard]] uint64_t time_held_after(const Rise& rise) const {
    const pb::StackAges& history = *rise.history;
    return (history.has_emptied() ? history.emptied() : now_).time() - rise.until.time();
  }

  // True if training, as much allocation again, or a much longer time came after the rise.
  [[nodiscard]] bool is_followed_by_more(const Rise& rise) const {
    const uint64_t afterwards = now_.bytes_taken() - rise.until.bytes_taken();
    return now_.phase() > rise.from.phase() || afterwards >= rise.bytes_taken() ||
           (!at_oom_ &&
            time_held_after(rise) > threshold::kHeldForUse * rise.duration() + kShutdown);
  }

  [[nodiscard]] Ruling doubt_if_it_matters(const Rise& rise, Doubt::Why why) const {
    return is_main_work(rise) && is_notable(rise) ? Ruling(why) : Healthy{};
  }

  [[nodiscard]] Ruling rule_on_larger_block(const Rise& rise) const {
    const Place& place = place_of(rise);
    const bool joins = joins_blocks(place);
    if (at_oom_ && !has_stopped(rise)) {
      return Leaking{joins ? Leak::Form::kJoined : Leak::Form::kLargerBlock, false};
    }
    if (place.activity.is_kv_cache) {
      return doubt_if_it_matters(rise, Doubt::Why::kOneSequence);
    }
    if (joins) {
      return is_worth_telling(rise) ? Ruling(Leaking{Leak::Form::kJoined, has_stopped(rise)})
                                    : Healthy{};
    }
    // If a known operator that joins nothing makes larger blocks, its inputs have only got larger.
    return place.origin.op.empty() ? doubt_if_it_matters(rise, Doubt::Why::kLargerBlock)
                                   : Healthy{};
  }

  [[nodiscard]] Ruling rule_on_training(const Rise& rise) const {
    return rise.history->calls() <= kFewestPhases ? Healthy{}
           : may_be_late_state(rise)              ? Ruling(Doubt::Why::kLateState)
                                                  : Leaking{kept_form(rise), has_stopped(rise)};
  }

  // True if what the stack held at the OOM came from one module after another, and none twice.
  [[nodiscard]] bool is_one_pass_over_modules(const Rise& rise) const {
    std::multimap<uint64_t, std::string_view> by_time;
    for (const Block& block : device_.blocks) {
      if (at_oom_ && block.birth.stack == rise.history->stack()) {
        by_time.emplace(block.birth.time, block.module);
      }
    }
    std::set<std::string_view> seen;
    std::string_view latest;
    for (const auto& [time, module] : by_time) {
      if (module.empty() ||
          (std::exchange(latest, module) != module && !seen.insert(module).second)) {
        return false;
      }
    }
    return seen.size() > 1 && by_time.size() <= seen.size() * threshold::kMostCallsInModule;
  }

  // For a loop with no backward pass in it.
  [[nodiscard]] Ruling rule_on_loop(const Rise& rise) const {
    const Place& place = place_of(rise);
    const bool stopped = has_stopped(rise);
    if (place.activity.role == Role::kForward && is_one_pass_over_modules(rise)) {
      return Healthy{};
    }
    if (place.activity.role == Role::kForward && !recurs_with(rise, Role::kPlain) &&
        !rises_with(rise, Role::kPlain) &&
        (place.stack.records_graph || place.activity.is_kv_cache || !is_main_work(rise))) {
      return doubt_if_it_matters(rise, Doubt::Why::kMayBeLayers);
    }
    if (rise.stretches < threshold::kFewestRisingStretches) {
      return Healthy{};
    }
    if (rise.history->calls() < kFewestCalls && !(at_oom_ && is_notable(rise))) {
      return is_loading(rise) ? Healthy{} : doubt_if_it_matters(rise, Doubt::Why::kFewCalls);
    }
    if (is_loading(rise)) {
      return rule_on_loading(rise);
    }
    return is_worth_telling(rise) ? Ruling(Leaking{kept_form(rise), stopped}) : Healthy{};
  }

  [[nodiscard]] Ruling rule_on_loading(const Rise& rise) const {
    const bool stopped = has_stopped(rise);
    const bool loads_twice = threshold::kLonePause.of(rise.pause_bytes) > rise.next_pause_bytes &&
                             rise.pause_bytes >= threshold::kLonePause.of(rise.bytes_taken());
    if (loads_twice || (stopped && is_followed_by_more(rise)) || !is_worth_telling(rise)) {
      return Healthy{};
    }
    const bool frees_nothing = kept_with(rise) >= threshold::kKeptByPureFill.of(rise.bytes_taken());
    const bool was_cut_short = at_oom_ || !device_.trace.is_closed();
    // Memory that was filled, and then held or given back, may well have been the job's data.
    const bool was_held = rise.history->has_emptied() ||
                          time_held_after(rise) > threshold::kHeldAfterFill.of(rise.duration());
    if ((stopped && was_cut_short) || (frees_nothing && was_held && !was_cut_short)) {
      return doubt_if_it_matters(rise, Doubt::Why::kMayBeSetUp);
    }
    return Leaking{frees_nothing || stopped ? Leak::Form::kFilled : kept_form(rise), stopped};
  }

  const ProcessDevice& device_;
  const pb::DeviceCounters& now_;
  bool at_oom_;
  std::vector<Rise> rises_;
};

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
  leak.per_minute = to_bytes(rise.bytes_per_call * static_cast<double>(calls) * kMinute /
                             static_cast<double>(std::max<uint64_t>(rise.duration(), 1)));
  leak.from = rise.from.time();
  leak.until = rise.until.time();
  leak.records_graph = leak.place->stack.records_graph;
  leak.has_stopped = ruling.has_stopped;
  if (rise.phases >= kFewestPhases && rise.stretches >= 2 * rise.phases &&
      device.figures.backward_loop().count() >= 2 * rise.phases) {
    leak.stairs = rise.phases;
  } else if (const Steps* steps = steps_of(rise, device)) {
    // A stack that runs once a step may also have run once before the loop, or in a last, cut step.
    const auto count = static_cast<double>(steps->count());
    const double each = static_cast<double>(history.calls()) / count;
    const bool is_whole = std::abs(each - std::round(each)) * count <= std::round(each);
    leak.steps = steps->count();
    leak.per_step = to_bytes(rise.bytes_per_call * (is_whole ? std::round(each) : each));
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
  if (card > used && total.per_minute != 0 && !device.oom) {
    total.time_until_full = to_bytes(static_cast<double>(card - used) * kMinute /
                                     static_cast<double>(total.per_minute));
  }
  growth.leaks.front().total = total;
}

Growth judge_ages(const ProcessDevice& device, const pb::Ages& ages, bool at_oom) {
  const RiseJudge judge(device, ages, at_oom);
  Growth growth{.has_loop = ages.most_calls() >= kFewestCalls};
  for (const Rise& rise : judge.rises()) {
    const Ruling ruling = judge.rule_on(rise);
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
