#include "tools/load/snapshot/inference.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace vramtap::tools {
namespace {

bool frees_have_frames(const std::vector<HistoryEntry>& entries) {
  return std::ranges::any_of(entries, [](const HistoryEntry& entry) {
    return entry.action == HistoryEntry::Action::kFreeRequested && entry.stack != StackId::kNone;
  });
}

}  // namespace

bool frees_repeat_allocations(const std::vector<HistoryEntry>& entries) {
  std::unordered_map<uint64_t, StackId> allocations;
  bool repeats = false;
  for (const HistoryEntry& entry : entries) {
    if (entry.action == HistoryEntry::Action::kAlloc) {
      allocations[entry.address] = entry.stack;
    } else if (const auto own = entry.action == HistoryEntry::Action::kFreeRequested
                                    ? allocations.find(entry.address)
                                    : allocations.end();
               own != allocations.end()) {
      if (own->second != entry.stack) {
        return false;
      }
      repeats = true;
    }
  }
  return repeats;
}

// Backward runs on autograd's own thread. With Python stacks alone, its entries are those that have
// no frames. The thread that called backward() waits, so its next entry ends the pass.
std::vector<BackwardPass> find_backward_passes(std::vector<HistoryEntry>& entries,
                                               SnapshotStacks& stacks) {
  const auto allocates = [&](ThreadKind thread) {
    return std::ranges::count_if(entries, [&](const HistoryEntry& entry) {
      return entry.is_request() && stacks.thread_of(entry.stack) == thread;
    });
  };
  const ThreadKind caller =
      std::max(ThreadKind::kMain, ThreadKind::kOtherPython,
               [&](ThreadKind one, ThreadKind other) { return allocates(one) < allocates(other); });
  const bool has_caller = allocates(caller) != 0;
  const bool goes_by_frees = frees_have_frames(entries);

  std::vector<BackwardPass> passes;
  bool is_inside = false;
  for (size_t index = 0; index < entries.size(); ++index) {
    HistoryEntry& entry = entries[index];
    const ThreadKind thread = stacks.thread_of(entry.stack);
    const bool is_free = entry.action == HistoryEntry::Action::kFreeRequested;
    if (!entry.is_request() && !(is_free && goes_by_frees)) {
      continue;
    }
    const bool is_autograds =
        thread == ThreadKind::kAutograd || (thread == ThreadKind::kUnknown && has_caller);
    if (!is_inside && is_autograds && entry.is_request()) {
      passes.push_back({index, index});
      is_inside = true;
    }
    is_inside &= thread != caller;
    if (is_inside && (is_autograds || (thread == ThreadKind::kCallback && has_caller))) {
      entry.stack = stacks.in_backward(entry.stack);
      passes.back().last = index;
    }
  }
  if (goes_by_frees) {
    return passes;
  }
  // These frees have no frames, so only their place in a pass shows that backward made them.
  for (const BackwardPass& pass : passes) {
    for (HistoryEntry& entry : std::span(entries).subspan(pass.first, pass.last - pass.first)) {
      if (entry.action == HistoryEntry::Action::kFreeRequested) {
        entry.stack = stacks.in_backward(entry.stack);
      }
    }
  }
  return passes;
}

// Such a segment is given back with the request's own stack, and the pool then asks the driver.
void mark_segments_that_made_room(std::vector<HistoryEntry>& entries) {
  using Action = HistoryEntry::Action;
  const bool has_frames = frees_have_frames(entries);
  const HistoryEntry* request = nullptr;  // the next one
  bool asks_driver = false;
  for (HistoryEntry& entry : std::views::reverse(entries)) {
    if (entry.is_request() || entry.action == Action::kFreeRequested) {
      request = entry.is_request() ? &entry : nullptr;
      asks_driver = entry.action == Action::kOom;
    } else if (entry.action == Action::kGain) {
      asks_driver = true;
    } else if (entry.action == Action::kLose && request != nullptr && asks_driver) {
      const bool is_bare = entry.stack == StackId::kNone;
      if ((is_bare && request->action == Action::kOom) ||
          (entry.stack == request->stack && (!is_bare || has_frames))) {
        entry.flags |= flag::kMakesRoom;
      }
    }
  }
}

}  // namespace vramtap::tools
