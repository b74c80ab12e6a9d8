#include "tools/load/snapshot/inference.h"

#include <algorithm>
#include <ranges>

namespace vramtap::tools {
namespace {

// They have none unless the recording had context="all".
bool frees_have_frames(const std::vector<HistoryEntry>& entries) {
  return std::ranges::any_of(entries, [](const HistoryEntry& entry) {
    return entry.action == HistoryEntry::Action::kFreeRequested && entry.stack != StackId::kNone;
  });
}

}  // namespace

// Backward runs on autograd's own thread. With Python stacks alone, its entries are those that have
// no frames. The thread that called backward() waits, so its next entry ends the pass.
std::vector<BackwardPass> find_backward_passes(std::vector<HistoryEntry>& entries,
                                               SnapshotStacks& stacks) {
  const auto allocates = [&](ThreadKind thread) {
    return std::ranges::any_of(entries, [&](const HistoryEntry& entry) {
      return entry.is_request() && stacks.thread_of(entry.stack) == thread;
    });
  };
  const ThreadKind caller =
      allocates(ThreadKind::kMain) ? ThreadKind::kMain : ThreadKind::kOtherPython;
  const bool has_caller = allocates(caller);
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
