#include "collector/ledger/loops.h"

#include <algorithm>
#include <map>
#include <span>

namespace vramtap::ledger {
namespace {

constexpr size_t kSingleSteps = 2;  // the warm-up is never merged with what follows
constexpr size_t kMostEntries = kSingleSteps + 64;
constexpr uint64_t kMinOccurrences = 3;
constexpr size_t kMostStacks = size_t{1} << 14;
constexpr size_t kMostLoops = 128;
constexpr size_t kMostLevels = size_t{1} << 18;

// A job that only ever grows would fill the list, so this drops every other entry of its older
// half. A low or high that is looked up in that half may then be off by one event's bytes.
template <class Extremes>
void thin_out(Extremes& levels) {
  if (levels.size() == kMostLevels) {
    size_t index = 0;
    std::erase_if(levels, [&](const auto&) {
      ++index;
      return index < kMostLevels / 2 && index % 2 == 0;
    });
  }
}

}  // namespace

void Loops::set_allocated(uint64_t bytes) {
  ++tick_;
  while (!lows_.empty() && lows_.back().bytes >= bytes) {
    lows_.pop_back();
  }
  while (!highs_.empty() && highs_.back().bytes <= bytes) {
    highs_.pop_back();
  }
  thin_out(lows_);
  thin_out(highs_);
  lows_.push_back({tick_, bytes});
  highs_.push_back({tick_, bytes});
}

void Loops::add_step(Series& series, uint64_t time, std::optional<uint64_t> overhead) {
  const auto since = [&](const std::vector<AllocatedAtTick>& levels) {
    // Each tick adds at most one entry, so only the end of the list needs to be searched.
    const auto recent =
        std::span(levels).last(std::min<uint64_t>(levels.size(), tick_ - series.tick + 1));
    const auto found = std::ranges::lower_bound(recent, series.tick, {}, &AllocatedAtTick::tick);
    return found != recent.end() ? found->bytes : 0;
  };
  const auto merge = [](const Steps& earlier, Steps later) {
    later.low = std::min(earlier.low, later.low);
    later.high = std::max(earlier.high, later.high);
    return later;
  };
  const Steps step{++series.count, time, since(lows_), since(highs_), overhead};
  series.tick = tick_;
  std::vector<Steps>& steps = series.steps;
  if (steps.size() > kSingleSteps &&
      ((steps.back().last - kSingleSteps) & (series.stride - 1)) != 0) {
    steps.back() = merge(steps.back(), step);
    return;
  }
  if (steps.size() == kMostEntries) {
    size_t kept = kSingleSteps;
    for (size_t index = kSingleSteps; index < kMostEntries; index += 2) {
      steps[kept++] = merge(steps[index], steps[index + 1]);
    }
    steps.resize(kept);
    series.stride *= 2;
  }
  steps.push_back(step);
}

void Loops::add_occurrence(const Occurrence& occurrence) {
  if (in_backward_ || occurrence.stack == StackId::kNone ||
      (recurrences_.size() == kMostStacks && !recurrences_.contains(occurrence.stack))) {
    return;
  }
  Recurrence& known = recurrences_[occurrence.stack];
  if (known.generation != generation_) {
    known.generation = generation_;
    known.first = occurrence.allocations;
    known.frees = occurrence.frees;
    known.series.count = 0;
    known.series.stride = 1;
    known.series.tick = generation_tick_;
    known.series.steps.clear();
  }
  known.last = occurrence.allocations;
  add_step(known.series, occurrence.time, occurrence.overhead);
}

void Loops::begin_backward() {
  in_backward_ = true;
  backward_tick_ = tick_;
  ++generation_;
  if (recurrences_.size() == kMostStacks) {
    recurrences_.clear();
  }
}

void Loops::end_backward(uint64_t time, std::optional<uint64_t> overhead) {
  in_backward_ = false;
  generation_tick_ = tick_;
  // A compiler traces backward on fake tensors. Such a pass allocates nothing, and is not a step.
  if (tick_ != backward_tick_) {
    add_step(backward_, time, overhead);
  }
}

void Loops::write_loop(const Series& series, pb::Loop& out) {
  out.set_count(series.count);
  for (const Steps& steps : series.steps) {
    pb::Steps& added = *out.add_steps();
    added.set_last(steps.last);
    added.set_time(steps.time);
    added.set_low(steps.low);
    added.set_high(steps.high);
    if (steps.overhead) {
      added.set_overhead(*steps.overhead);
    }
  }
}

void Loops::write(pb::DeviceSummary& out) const {
  write_loop(backward_, *out.mutable_backward_loop());
  std::map<StackId, const Recurrence*> current;
  for (const auto& [stack, known] : recurrences_) {
    if (known.generation == generation_ && known.series.count >= kMinOccurrences) {
      current[stack] = &known;
    }
  }
  // Stacks with the same count nearly always belong to one loop, so the one that spans the most
  // allocations represents them all.
  std::map<uint64_t, const Recurrence*> widest;
  for (const auto& [stack, known] : current) {
    pb::Recurrence& added = *out.add_recurrences();
    added.set_stack(static_cast<uint32_t>(stack));
    added.set_count(known->series.count);
    added.set_frees(known->frees);
    added.set_first(known->first);
    added.set_last(known->last);
    const Recurrence*& best = widest[known->series.count];
    const auto rank = [](const Recurrence* one) {
      return std::tuple(one->last - one->first, !one->frees, ~one->first);
    };
    best = best == nullptr || rank(known) > rank(best) ? known : best;
  }
  std::vector<const Recurrence*> chosen;
  chosen.reserve(widest.size());
  for (const auto& [count, known] : widest) {
    chosen.push_back(known);
  }
  std::ranges::stable_sort(chosen, std::greater(),
                           [](const Recurrence* one) { return one->last - one->first; });
  chosen.resize(std::min(chosen.size(), kMostLoops));
  for (const Recurrence* known : chosen) {
    write_loop(known->series, *out.add_loops());
  }
}

}  // namespace vramtap::ledger
