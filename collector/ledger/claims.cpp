#include "collector/ledger/claims.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

bool is_candidate(const Event& event) {
  return (event.kind == Kind::kAllocate || event.kind == Kind::kHandleCreate) &&
         event.memory == Memory::kDevice &&
         (event.pool == PoolId::kNone || event.has(flag::kAskedByPool));
}

// Whether a thread may produce this event between getting memory and claiming it.
bool may_precede_claim(const Event& event) {
  switch (event.kind) {
    case Kind::kHandleCreate:
    case Kind::kHandleRetain:
    case Kind::kHandleRelease:
    case Kind::kMap:
    case Kind::kRetract:
    case Kind::kDriverFailure:
    case Kind::kPoolReserved:
    case Kind::kCardQuery:
    case Kind::kGap:
    case Kind::kWatch:
    case Kind::kArguments:
    case Kind::kUnseenUse:
    case Kind::kExposed:
    case Kind::kShared:
    case Kind::kOverheadCall:
      return true;
    default:
      return false;
  }
}

bool overlap(const Event& first, const Event& second) {
  return first.address < second.address + second.size &&
         second.address < first.address + first.size;
}

bool covers(const Event& outer, const Event& inner) {
  return outer.address <= inner.address && inner.address + inner.size <= outer.address + outer.size;
}

}  // namespace

void Claims::add(Event event) {
  if (event.kind == Kind::kSegmentGain || event.kind == Kind::kBlockAllocate) {
    PoolHistory& pool = pools_[static_cast<size_t>(event.pool)];
    pool.has_claimed = true;
    pool.reports_segments =
        event.kind == Kind::kSegmentGain || (event.requested() != 0 && !event.has(flag::kGuest));
  } else if (event.kind == Kind::kDriverFailure && !event.has(flag::kGuest) &&
             !pools_[static_cast<size_t>(event.pool)].has_claimed) {
    event.flags = 0;  // a pool with no cache to empty will not try again
  }
  follow_segments(event);
  if (queue_.empty() && !is_candidate(event)) {
    settled_(event);
    return;
  }
  if (event.kind == Kind::kAllocate || event.kind == Kind::kMap) {
    forget_reused(event);
  }
  QueuedEvent& queued = queue_.emplace_back(QueuedEvent{event});
  if (is_candidate(event) || threads_.contains(event.thread)) {
    ThreadClaims& thread = threads_[event.thread];
    follow(thread, queued);
    if (thread.candidates.empty()) {
      threads_.erase(event.thread);
    }
  }
  release_settled();
}

void Claims::follow_segments(const Event& event) {
  const bool gains = event.kind == Kind::kSegmentGain;
  if (gains || event.kind == Kind::kSegmentLose) {
    segments_.cut(event.address, event.size);
    unmapped_.cut(event.address, event.size);
    if (gains && !event.has(flag::kExpandable)) {
      segments_.add({event});
    }
  } else if (event.kind == Kind::kUnmap) {
    for (const LiveMemory& piece : segments_.cut(event.address, event.size)) {
      unmapped_.add(piece);
    }
  }
}

// If a candidate's address is given out again, another thread has freed it. A later claim on that
// address is then not about this candidate.
void Claims::forget_reused(const Event& range) {
  for (auto& [id, thread] : threads_) {
    for (Candidate& candidate : thread.candidates) {
      if (candidate.range != nullptr && overlap(*candidate.range, range)) {
        candidate.range = nullptr;
      }
    }
  }
}

void Claims::follow(ThreadClaims& thread, QueuedEvent& queued) {
  Event& event = queued.event;
  if (event.kind == Kind::kMap || event.kind == Kind::kHandleRelease) {
    follow_handle(thread, event);
  } else if (event.kind == Kind::kSegmentGain || event.kind == Kind::kBlockAllocate) {
    claim(thread, event);
  }
  if (!may_precede_claim(event)) {
    settle_unclaimed(thread, false);
  }
  if (is_candidate(event)) {
    queued.unsettled = true;
    const bool with_pool = event.has(flag::kAskedByPool);
    if (with_pool || thread.candidates.empty()) {
      thread.deadline = event.time + (with_pool ? kClaimTimeoutIfPoolAsked : kClaimTimeout);
    }
    thread.candidates.push_back({&queued, event.kind == Kind::kAllocate ? &event : nullptr});
  }
}

void Claims::follow_handle(ThreadClaims& thread, Event& event) {
  const auto found = std::find_if(
      thread.candidates.rbegin(), thread.candidates.rend(), [&](const Candidate& candidate) {
        const Event& memory = candidate.memory->event;
        return memory.kind == Kind::kHandleCreate && memory.extra == event.extra;
      });
  if (found == thread.candidates.rend()) {
    return;
  }
  if (event.kind == Kind::kMap) {
    found->range = &event;
    // This maps memory back into a segment that was unmapped without its pool knowing.
    const std::vector<LiveMemory> pieces = unmapped_.cut(event.address, event.size);
    if (!pieces.empty()) {
      std::ranges::for_each(pieces, [&](const LiveMemory& piece) { segments_.add(piece); });
      settle_as_backing(*found, pieces.front().event.pool, false);
      thread.candidates.erase(std::next(found).base());
    }
  } else if (found->range == nullptr && found->memory->event.has(flag::kAskedByPool)) {
    // A pool that could not get all the pages it wanted gives back those that it got.
    settle_as_backing(*found, found->memory->event.pool, false);
    thread.candidates.erase(std::next(found).base());
  }
}

void Claims::claim(ThreadClaims& thread, const Event& claim) {
  std::erase_if(thread.candidates, [&](const Candidate& candidate) {
    // A guest's segment may be a small part of an allocation that has other uses.
    const bool must_cover = claim.kind == Kind::kSegmentGain && claim.has(flag::kGuest);
    const bool claimed =
        candidate.range != nullptr &&
        (must_cover ? covers(claim, *candidate.range) : overlap(*candidate.range, claim));
    if (claimed) {
      settle_as_backing(candidate, claim.pool, claim.kind == Kind::kBlockAllocate);
    }
    return claimed;
  });
}

void Claims::settle_unclaimed(ThreadClaims& thread, bool timed_out) {
  for (const Candidate& candidate : thread.candidates) {
    Event& event = candidate.memory->event;
    const PoolHistory& pool = pools_[static_cast<size_t>(event.pool)];
    // The memory is the pool's even without a claim in three cases. A guest pool asked for it. Or
    // the thread was stopped or killed before it could claim. Or a pool that reports no segments
    // has mapped these pages and put no block on them yet.
    const bool is_the_pools = event.has(flag::kGuest) || (timed_out && pool.has_claimed) ||
                              (event.kind == Kind::kHandleCreate && !pool.reports_segments);
    if (event.has(flag::kAskedByPool) && is_the_pools) {
      settle_as_backing(candidate, event.pool, !pool.reports_segments);
    } else {
      event.pool = PoolId::kNone;
      event.flags &= flag::kSpilled;
      candidate.memory->unsettled = false;
    }
  }
  thread.candidates.clear();
}

void Claims::settle_as_backing(const Candidate& candidate, PoolId pool, bool implied_segment) {
  candidate.memory->event.pool = pool;
  candidate.memory->event.flags = (candidate.memory->event.flags & flag::kSpilled) | flag::kBacking;
  candidate.memory->unsettled = false;
  if (implied_segment && candidate.range != nullptr) {
    candidate.range->pool = pool;
    candidate.range->flags |= flag::kImpliedSegment;
  }
}

void Claims::advance_to(uint64_t time) {
  for (auto next = threads_.begin(); next != threads_.end();) {
    if (next->second.deadline <= time) {
      settle_unclaimed(next->second, true);
      next = threads_.erase(next);
    } else {
      ++next;
    }
  }
  release_settled();
}

void Claims::settle_all() { advance_to(UINT64_MAX); }

void Claims::release_settled() {
  while (!queue_.empty() && !queue_.front().unsettled) {
    settled_(queue_.front().event);
    queue_.pop_front();
  }
}

}  // namespace vramtap::ledger
