#include "tools/diagnose/growth/rise.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <vector>

#include "tools/diagnose/thresholds.h"

namespace vramtap::tools {
namespace {

using Indexes = std::vector<int>;  // of stretches, in order

// A stretch is old if a block from it, were it still alive, would have outlived every block of the
// stack that was freed. A cache that drops its oldest entries has nothing alive in an old stretch.
int count_old_stretches(const pb::StackAges& history) {
  if (history.longest_life() == 0) {
    return history.stretches_size();
  }
  const uint64_t old_calls = history.calls() - std::min(history.calls(), history.longest_life());
  return static_cast<int>(
      std::min<uint64_t>(old_calls / history.stride(), history.stretches_size()));
}

Indexes stretches_that_keep(const pb::StackAges& history, int end) {
  Indexes keeping;
  for (int index = 0; index < end; ++index) {
    if (history.stretches(index).kept() != 0) {
      keeping.push_back(index);
    }
  }
  return keeping;
}

// The first gap is left out: the first stretch may hold what was made to set the job up.
int widest_gap(const Indexes& keeping) {
  int widest = 0;
  for (size_t index = 2; index < keeping.size(); ++index) {
    widest = std::max(widest, keeping[index] - keeping[index - 1] - 1);
  }
  return widest;
}

// A rare leak skips some stretches all along, so it has stopped only after a much longer gap.
bool stops_before(const Indexes& keeping, int end) {
  return end - 1 - keeping.back() > 2 * widest_gap(keeping) + 1;
}

bool has_a_long_hole(const Indexes& keeping) {
  const int span = keeping.back() - keeping[1];
  return widest_gap(keeping) > static_cast<int>(threshold::kLongHole.of(span));
}

// A stack that runs only when a cache misses keeps all that it makes, but runs less and less often.
bool slows_down(const Rise& rise, const Indexes& rising) {
  // The later stretches are too young to tell whether they keep anything.
  const pb::DeviceCounters& end = rise.history->stretches(rising.back()).start();
  const auto is_slow_by = [&](uint64_t (pb::DeviceCounters::*clock)() const) {
    const uint64_t half = ((rise.from.*clock)() + (end.*clock)()) / 2;
    const auto late = std::ranges::count_if(rising, [&](int index) {
      return (rise.history->stretches(index).start().*clock)() > half;
    });
    return late * threshold::kSlowedOneIn < std::ssize(rising);
  };
  return is_slow_by(&pb::DeviceCounters::allocations) && is_slow_by(&pb::DeviceCounters::time);
}

// A cache that is still filling misses less and less often. The run is halved by its allocations
// and not by time, since a job's first steps are slow.
bool runs_ever_more_rarely(const pb::StackAges& history) {
  const uint64_t half =
      std::midpoint(history.stretches(0).start().allocations(), history.last().allocations());
  const auto begun = std::ranges::count_if(history.stretches(), [&](const pb::Stretch& one) {
    return one.start().allocations() <= half;
  });
  const auto calls = static_cast<double>(history.calls());
  const double early = (static_cast<double>(begun) - 0.5) * static_cast<double>(history.stride());
  const double late = calls - early;
  return late < early / 2 && early - late > threshold::kStandardDeviations * std::sqrt(calls);
}

// Each stretch starts at the same point of the loop, so the device's totals there can be compared.
bool total_stays_level(const Rise& rise) {
  std::vector<uint64_t> totals;
  for (const pb::Stretch& stretch : rise.history->stretches()) {
    if (stretch.start().allocations() >= rise.from.allocations()) {
      totals.push_back(stretch.start().allocated());
    }
  }
  const size_t half = totals.size() / 2;
  return totals.size() >= threshold::kFewestStretchesForLevel &&
         std::ranges::max(std::span(totals).last(half)) <
             std::ranges::min(std::span(totals).first(half)) +
                 rise.bytes / threshold::kRisesByOneIn;
}

// A cache that replaces entries at random always has some that are older than any it has freed.
// They are all from its start, and what it holds does not rise.
bool is_a_random_cache(const Rise& rise, int old_stretches) {
  const auto& stretches = rise.history->stretches();
  const int quarter = stretches.size() / 4;
  if (quarter == 0 || old_stretches > 2 * quarter) {
    return false;
  }
  const auto least_from = [&](int start) {
    return static_cast<double>(
        std::ranges::min(std::ranges::subrange(stretches.begin() + start, stretches.end()), {},
                         &pb::Stretch::low)
            .low());
  };
  const double expected = rise.bytes_per_call * static_cast<double>(rise.history->calls()) / 2;
  return least_from(stretches.size() - quarter) - least_from(quarter) <
         expected / threshold::kRisesByOneIn;
}

// For half of its run or more the stack held a constant number of blocks. So what it has kept since
// then only took the place of others.
bool is_bounded(const pb::StackAges& history, const Indexes& keeping) {
  int full = history.stretches_size() - 1;
  while (full > 0 && history.stretches(full - 1).fewest() == history.stretches(full).fewest()) {
    --full;
  }
  return full <= keeping.back() && full <= history.stretches_size() / 2;
}

// True if it reaches a new height in each quarter, and still does at the very end.
bool climbs_throughout(std::span<const uint64_t> lows) {
  const size_t last = lows.size() - 1;
  for (size_t quarter = 0; quarter < 4; ++quarter) {
    if (std::ranges::min(lows.subspan(last * (quarter + 1) / 4)) <=
        std::ranges::max(lows.first(last * quarter / 4 + 1))) {
      return false;
    }
  }
  Indexes heights = {0};
  for (size_t index = 1; index <= last; ++index) {
    if (lows[index] > lows[heights.back()]) {
      heights.push_back(static_cast<int>(index));
    }
  }
  return !stops_before(heights, static_cast<int>(lows.size()));
}

// The least that the stack held in each stretch but the first, which starts from nothing.
std::vector<uint64_t> floors(const pb::StackAges& history, uint64_t (pb::Stretch::*floor)() const) {
  std::vector<uint64_t> values;
  for (int index = 1; index < history.stretches_size(); ++index) {
    values.push_back((history.stretches(index).*floor)());
  }
  return values;
}

uint64_t mean_size(const pb::StackAges& history) { return history.bytes_taken() / history.calls(); }

// Ragged sizes blur the bytes held, but not the number of blocks. The bytes must rise too, since a
// cache with a bound in bytes holds more blocks as they get smaller.
bool holds_ever_more_blocks(const pb::StackAges& history) {
  const std::vector<uint64_t> counts = floors(history, &pb::Stretch::fewest);
  const std::vector<uint64_t> lows = floors(history, &pb::Stretch::low);
  return history.stretches_size() >= threshold::kFewestStretchesForClimb &&
         climbs_throughout(counts) && lows.back() > lows.front() &&
         lows.back() - lows.front() >
             (counts.back() - counts.front()) * mean_size(history) / threshold::kRisesByOneIn;
}

Rise describe(const pb::StackAges& history, Rise::Form form, const Indexes& rising,
              bool has_stopped) {
  Rise rise{.history = &history,
            .form = form,
            .from = history.stretches(rising.front()).start(),
            .until = has_stopped ? history.stretches(rising.back() + 1).start() : history.last(),
            .stretches = rising.size()};
  std::set<uint32_t> phases;
  const pb::DeviceCounters* previous = &rise.from;
  for (const int index : rising) {
    const pb::DeviceCounters& start = history.stretches(index).start();
    phases.insert(start.phase());
    const uint64_t gap = start.bytes_taken() - previous->bytes_taken();
    rise.next_pause_bytes = std::max(rise.next_pause_bytes, std::min(rise.pause_bytes, gap));
    rise.pause_bytes = std::max(rise.pause_bytes, gap);
    rise.pause_time = std::max(rise.pause_time, start.time() - previous->time());
    previous = &start;
  }
  rise.phases = phases.size();
  rise.has_levelled = has_stopped || slows_down(rise, rising);
  return rise;
}

bool frees_early(const pb::StackAges& history) {
  return history.first_free() != 0 && history.first_free() < history.calls() / 2;
}

// How many of the floors come before the first free: until then a cache may have been filling.
size_t count_filling(const pb::StackAges& history) {
  return frees_early(history) ? history.first_free() / history.stride() : 0;
}

// A cache that replaces entries while it fills nears its bound ever more slowly. A leak beside it
// keeps its pace, so only a rise that still slows, and has nearly ended, has levelled.
void judge_slowing(Rise& rise) {
  const pb::StackAges& history = *rise.history;
  if (!frees_early(history) || history.stretches_size() < threshold::kFewestStretchesForClimb) {
    return;
  }
  const std::vector<uint64_t> all = floors(history, &pb::Stretch::fewest);
  const auto counts = std::span(all).subspan(count_filling(history));
  const auto gain = [&](size_t from_quarter, size_t to_quarter) {
    const size_t last = counts.size() - 1;
    return static_cast<double>(counts[last * to_quarter / 4]) -
           static_cast<double>(counts[last * from_quarter / 4]);
  };
  rise.has_slowed = gain(0, 2) > 0 && gain(2, 4) < gain(0, 2) / 2;
  rise.has_levelled |= rise.has_slowed &&
                       gain(3, 4) <= gain(1, 2) / threshold::kLevelledAgainstSecondQuarter &&
                       gain(3, 4) <= gain(0, 4) / threshold::kLevelledAgainstAll;
}

std::optional<Rise> rise_by_ages(const pb::StackAges& history) {
  const int old = count_old_stretches(history);
  const Indexes keeping = stretches_that_keep(history, old);
  if (keeping.size() < threshold::kFewestKeepingStretches || has_a_long_hole(keeping)) {
    return std::nullopt;
  }
  Rise rise = describe(history, Rise::Form::kOldBlocks, keeping, stops_before(keeping, old));
  for (const int index : keeping) {
    rise.bytes += history.stretches(index).kept();
  }
  const uint64_t calls =
      std::min(history.calls(), old * history.stride()) - (keeping.front() + 1) * history.stride();
  rise.bytes_per_call =
      static_cast<double>(rise.bytes - history.stretches(keeping.front()).kept()) /
      static_cast<double>(calls);
  rise.has_levelled |= is_bounded(history, keeping) || is_a_random_cache(rise, old);
  const bool few_are_old = old <= history.stretches_size() / 2;
  // Ages can miss a leak among a cache's entries, so a climbing count is left to rise_by_level.
  if ((rise.has_levelled || few_are_old) && holds_ever_more_blocks(history)) {
    return std::nullopt;
  }
  if (few_are_old) {
    judge_slowing(rise);
  }
  return rise;
}

// Goes by how much the stack holds. Ages say nothing once a long-lived block has been freed, or if
// no block is old.
std::optional<Rise> rise_by_level(const pb::StackAges& history) {
  const int count = history.stretches_size();
  const std::vector<uint64_t> lows = floors(history, &pb::Stretch::low);
  const bool holds_more = holds_ever_more_blocks(history);
  if (count < threshold::kFewestStretchesForClimb || !(holds_more || climbs_throughout(lows))) {
    return std::nullopt;
  }
  const Indexes keeping = stretches_that_keep(history, count);
  // A queue has nothing left of its first stretches, and nothing older than what it has dropped.
  const bool keeps_old = keeping.size() > threshold::kManyStretches.of(count) &&
                         keeping.front() < std::max(count_old_stretches(history), 1) &&
                         !has_a_long_hole(keeping) && !is_bounded(history, keeping) &&
                         lows.back() - lows.front() >= 2 * mean_size(history);
  // A cache rises only until it begins to free. A backlog goes on rising after that.
  const bool is_backlog = frees_early(history) && holds_more;
  if (!keeps_old && !is_backlog &&
      (history.longest_life() > threshold::kLongLife.of(history.calls()) ||
       !std::ranges::is_sorted(lows))) {
    return std::nullopt;
  }
  const Rise::Form form = keeps_old    ? Rise::Form::kOldBlocks
                          : is_backlog ? Rise::Form::kBacklog
                                       : Rise::Form::kLargerBlock;
  Indexes rising(lows.size());
  std::iota(rising.begin(), rising.end(), 1);
  Rise rise = describe(history, form, rising, false);
  rise.bytes = lows.back() - lows.front();
  if (form != Rise::Form::kLargerBlock) {
    judge_slowing(rise);
  }
  const size_t full = count_filling(history);
  const size_t start = lows[full] < lows.back() ? full : 0;
  rise.bytes_per_call = static_cast<double>(lows.back() - lows[start]) /
                        static_cast<double>((lows.size() - 1 - start) * history.stride());
  return rise;
}

// A damaged file may hold any numbers.
bool is_consistent(const pb::StackAges& history) {
  const auto count = static_cast<uint64_t>(history.stretches_size());
  return count != 0 && history.stride() != 0 && history.calls() < uint64_t{1} << 56 &&
         history.calls() != 0 && (history.calls() - 1) / history.stride() + 1 == count;
}

}  // namespace

std::optional<Rise> find_rise(const pb::StackAges& history) {
  if (!is_consistent(history)) {
    return std::nullopt;
  }
  std::optional<Rise> rise = rise_by_ages(history);
  rise = rise ? rise : rise_by_level(history);
  if (rise) {
    rise->has_slowed |= !frees_early(history) && runs_ever_more_rarely(history);
    rise->replaces_other_memory = total_stays_level(*rise);
  }
  return rise;
}

}  // namespace vramtap::tools
