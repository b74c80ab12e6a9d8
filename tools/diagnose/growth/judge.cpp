#include "tools/diagnose/growth/judge.h"

#include <algorithm>
#include <map>

#include "proto/trace/phase.h"
#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {
namespace {

using threshold::kFewestCalls;
using threshold::kFewestPhases;
using threshold::kShutdown;

Leak::Form kept_form(const Rise& rise) {
  return rise.form == Rise::Form::kBacklog ? Leak::Form::kBacklog : Leak::Form::kKept;
}

// The operators of one line are no loop.
bool is_repeated(const Place& place, uint64_t calls) {
  return !place.stack.is_whole_line || calls > threshold::kMostEventsOfLine;
}

bool run_together(const Rise& one, const Rise& other) {
  const auto covers = [](const Rise& outer, const Rise& inner) {
    return outer.from.allocations() <= inner.middle() &&
           inner.middle() <= outer.until.allocations();
  };
  return covers(one, other) && covers(other, one);
}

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
    if (rise.history->stack() == 0 && device_.trace.is_snapshot()) {  // layers would look the same
      return doubt_if_it_matters(rise, Doubt::Why::kMayBeLayers);
    }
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
             device_.places.at(one.stack()).activity.role == role &&
             is_repeated(device_.places.at(one.stack()), one.count());
    });
  }

  [[nodiscard]] bool rises_with(const Rise& rise, Role role) const {
    return std::ranges::any_of(rises_, [&](const Rise& other) {
      return place_of(other).activity.role == role &&
             is_repeated(place_of(other), other.history->calls()) && run_together(rise, other);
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
      if (block.birth.stack == rise.history->stack()) {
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
    if (at_oom_ && place.activity.role == Role::kForward && is_one_pass_over_modules(rise)) {
      return Healthy{};
    }
    if (place.activity.role == Role::kForward && !recurs_with(rise, Role::kPlain) &&
        !rises_with(rise, Role::kPlain) &&
        (place.stack.may_record_graph || place.activity.is_kv_cache || !is_main_work(rise))) {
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
    // A snapshot does not show how long it was held after the last entry.
    const bool was_held = rise.history->has_emptied() || device_.trace.is_snapshot() ||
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

}  // namespace

std::vector<std::pair<Rise, Ruling>> judge_rises(const ProcessDevice& device, const pb::Ages& ages,
                                                 bool at_oom) {
  const RiseJudge judge(device, ages, at_oom);
  std::vector<std::pair<Rise, Ruling>> rulings;
  rulings.reserve(judge.rises().size());
  for (const Rise& rise : judge.rises()) {
    rulings.emplace_back(rise, judge.rule_on(rise));
  }
  return rulings;
}

}  // namespace vramtap::tools
