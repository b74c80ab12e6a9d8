#include "collector/ledger/ages.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "proto/trace/limits.h"
#include "proto/trace/phase.h"

namespace vramtap::ledger {
namespace {

constexpr size_t kMaxHistories = size_t{1} << 16;  // further ones count as one, with no stack

void write_progress(const DeviceCounters& counters, pb::DeviceCounters& out) {
  out.set_time(counters.time);
  out.set_allocations(counters.allocations);
  out.set_bytes_taken(counters.bytes_taken);
  out.set_phase(counters.phase);
  out.set_allocated(counters.allocated);
}

}  // namespace

void Ages::StackHistory::apply_frees() {
  static_assert(trace::kMaxStretches <= 32, "each has a bit");
  for (; stretches_with_frees != 0; stretches_with_frees &= stretches_with_frees - 1) {
    Stretch& stretch = stretches[std::countr_zero(stretches_with_frees)];
    if (stretch.freed_since != 0) {
      longest_life = std::max(longest_life, calls - stretch.oldest_freed + 1);
    }
    stretch.kept -= std::exchange(stretch.freed_since, 0);
    stretch.oldest_freed = UINT64_MAX;
  }
}

uint64_t Ages::StackHistory::stretch_of(const LiveMemory& block) const {
  return (block.call - 1) >> std::countr_zero(stride);
}

void Ages::StackHistory::restore(const LiveMemory& block) {
  Stretch& stretch = stretches[stretch_of(block)];
  const uint64_t unsettled = std::min(stretch.freed_since, block.event.size);
  stretch.freed_since -= unsettled;
  stretch.kept += block.event.size - unsettled;
  held += block.event.size;
  ++blocks_held;
  emptied.reset();
}

void Ages::StackHistory::begin_stretch(const DeviceCounters& now) {
  if (stretches.size() == trace::kMaxStretches) {
    for (size_t index = 0; index < stretches.size(); index += 2) {
      const Stretch& first = stretches[index];
      const Stretch& second = stretches[index + 1];
      stretches[index / 2] = {.start = first.start,
                              .kept = first.kept + second.kept,
                              .low = std::min(first.low, second.low),
                              .fewest = std::min(first.fewest, second.fewest)};
    }
    stretches.resize(stretches.size() / 2);
    stride *= 2;
  }
  stretches.push_back({.start = now, .low = held, .fewest = blocks_held});
}

// Nearly all stacks hold only their latest blocks. Those are left out of the summary.
bool Ages::StackHistory::may_grow() const {
  constexpr size_t kFewestStretches = 3;
  if (stretches.size() < kFewestStretches || kept == 0) {
    return false;
  }
  const uint64_t middle = stretches[stretches.size() / 2].low;
  const auto keeping =
      std::ranges::count_if(stretches, [](const Stretch& one) { return one.kept != 0; });
  return std::cmp_greater_equal(keeping, kFewestStretches) ||
         (stretches[1].low < middle && middle < stretches.back().low);
}

// A pool that reports only its total is modelled as one block that each change replaces. That block
// belongs to no stack.
uint32_t Ages::index_of(const Event& block) {
  const bool has_room = histories_.size() < kMaxHistories || indexes_.contains(block.stack);
  const StackId stack = has_room && block.kind != Kind::kPoolUsed ? block.stack : StackId::kNone;
  const auto [entry, is_new] = indexes_.try_emplace(stack, histories_.size());
  if (is_new) {
    histories_.push_back({.stack = stack});
  }
  return entry->second;
}

void Ages::add(LiveMemory& block, const DeviceCounters& now) {
  if (block.call != 0) {
    histories_[block.history].restore(block);
    return;
  }
  block.history = index_of(block.event);
  StackHistory& history = histories_[block.history];
  history.apply_frees();
  if ((history.calls & (history.stride - 1)) == 0) {
    history.begin_stretch(now);
  }
  Stretch& stretch = history.stretches.back();
  stretch.low = std::min(stretch.low, history.held);
  stretch.fewest = std::min(stretch.fewest, history.blocks_held++);
  stretch.kept += block.event.size;
  history.held += block.event.size;
  history.kept = history.held;
  history.bytes_taken += block.event.size;
  if (block.event.size >= history.largest) {
    history.largest = block.event.size;
    history.shape = block.event.shape;
  }
  history.last = now;
  history.emptied.reset();
  block.call = ++history.calls;
}

void Ages::remove(const LiveMemory& block, const DeviceCounters& now) {
  if (block.call == 0) {
    return;
  }
  StackHistory& history = histories_[block.history];
  const uint64_t index = history.stretch_of(block);
  Stretch& stretch = history.stretches[index];
  stretch.freed_since += block.event.size;
  stretch.oldest_freed = std::min(stretch.oldest_freed, block.call);
  history.stretches_with_frees |= uint32_t{1} << index;
  history.held -= block.event.size;
  --history.blocks_held;
  history.first_free = history.first_free != 0 ? history.first_free : history.calls;
  if (history.held == 0) {
    history.emptied = now;
  }
}

StackId Ages::find_gatherer(const StackHistory& history) const {
  constexpr ptrdiff_t kMostTried = 64;
  const auto start_of = [](const StackHistory& one) {
    return one.stretches.front().start.allocations;
  };
  const auto first = std::ranges::upper_bound(histories_, history.last.allocations, {}, start_of);
  const auto end = first + std::min(histories_.end() - first, kMostTried);
  // Because of rounding, the small blocks may add up to twice the large one, or to less than it.
  const auto gatherer = std::find_if(first, end, [&](const StackHistory& one) {
    return one.largest >= history.kept / 2 && one.largest / 2 <= history.kept;
  });
  return gatherer != end ? gatherer->stack : StackId::kNone;
}

void Ages::write_keeper(const StackHistory& history, pb::StackAges& out) const {
  out.set_stack(static_cast<uint32_t>(history.stack));
  out.set_shape(history.shape.number());
  out.set_calls(history.calls);
  out.set_stride(history.stride);
  out.set_bytes_taken(history.bytes_taken);
  out.set_held(history.held);
  out.set_gathered_by(static_cast<uint32_t>(find_gatherer(history)));
  out.set_first_free(history.first_free);
  out.set_longest_life(history.longest_life);
  write_progress(history.last, *out.mutable_last());
  if (history.emptied) {
    write_progress(*history.emptied, *out.mutable_emptied());
  }
  uint64_t widest_gap = 0;
  uint64_t previous = history.stretches.front().start.allocations;
  for (const Stretch& stretch : history.stretches) {
    pb::Stretch& added = *out.add_stretches();
    write_progress(stretch.start, *added.mutable_start());
    added.set_kept(stretch.kept);
    added.set_low(stretch.low);
    added.set_fewest(stretch.fewest);
    widest_gap = std::max(widest_gap, stretch.start.allocations - previous);
    previous = stretch.start.allocations;
  }
  out.set_due(history.last.allocations + 2 * widest_gap);
}

void Ages::write_ended_with_it(pb::Ages& out) const {
  // Each stack's last allocation, with the bytes allocated by all stacks that had ended by then.
  std::vector<std::pair<uint64_t, uint64_t>> ends;
  ends.reserve(histories_.size());
  for (const StackHistory& history : histories_) {
    ends.emplace_back(history.last.allocations, history.bytes_taken);
  }
  std::ranges::sort(ends);
  for (size_t index = 1; index < ends.size(); ++index) {
    ends[index].second += ends[index - 1].second;
  }
  const auto ended_by = [&](uint64_t allocations) {
    const auto after = std::ranges::upper_bound(ends, std::pair(allocations, UINT64_MAX));
    return after == ends.begin() ? 0 : std::prev(after)->second;
  };
  for (pb::StackAges& history : *out.mutable_stacks()) {
    const uint64_t first = history.stretches(0).start().allocations();
    const uint64_t ended = ended_by(history.due()) - ended_by(first);
    history.set_ended_with_it(ended - std::min(ended, history.bytes_taken()));
  }
}

void Ages::write_training_went_on(pb::Ages& out) const {
  // For each stack of a backward pass: its first allocation, and the latest last allocation among
  // those stacks that had begun by then.
  std::vector<std::pair<uint64_t, uint64_t>> spans = {{0, 0}};
  for (const StackHistory& history : histories_) {
    const DeviceCounters& first = history.stretches.front().start;
    if (trace::is_backward(first.phase) && trace::is_backward(history.last.phase)) {
      spans.emplace_back(first.allocations,
                         std::max(spans.back().second, history.last.allocations));
    }
  }
  for (pb::StackAges& history : *out.mutable_stacks()) {
    const auto after =
        std::ranges::upper_bound(spans, std::pair(history.last().allocations(), UINT64_MAX));
    history.set_training_went_on(std::prev(after)->second > history.due());
  }
}

void Ages::write(const DeviceCounters& now, pb::Ages& out) const {
  write_progress(now, *out.mutable_now());
  std::vector<const StackHistory*> growing;
  for (const StackHistory& history : histories_) {
    out.set_most_calls(std::max(out.most_calls(), history.calls));
    if (history.may_grow()) {
      growing.push_back(&history);
    }
  }
  std::ranges::stable_sort(growing, std::greater(), &StackHistory::kept);
  growing.resize(std::min<size_t>(growing.size(), trace::kMaxKeepers));
  for (const StackHistory* history : growing) {
    write_keeper(*history, *out.add_stacks());
  }
  if (!growing.empty()) {
    write_ended_with_it(out);
    write_training_went_on(out);
  }
}

}  // namespace vramtap::ledger
