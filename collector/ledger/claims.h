// Decides whether memory from the driver is a direct allocation or a pool's segment.
//
// A pool claims memory by reporting a segment or block in it. The driver's event comes first, and
// other threads' events may come between the two. Counting a segment as allocated for even that
// moment would make a false peak. So events are held back, in order, until each new piece of memory
// is settled: its thread claims it for a pool, moves on to something else, or stays silent for a
// while. The events that come out carry the decision in their flags, so the ledger needs no
// look-ahead.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "collector/ledger/segments.h"
#include "proto/ring/event.h"

namespace vramtap::ledger {

class Claims {
 public:
  // How long a thread may be silent, in microseconds. It is longer if a pool's own code asked.
  static constexpr uint64_t kClaimTimeout = 100'000;
  static constexpr uint64_t kClaimTimeoutIfPoolAsked = 2'000'000;

  explicit Claims(std::function<void(const Event&)> settled) : settled_(std::move(settled)) {}

  void add(Event event);

  // Settles what has waited too long by `time`. Call it only when all earlier events were added.
  void advance_to(uint64_t time);
  void settle_all();

  [[nodiscard]] bool is_holding_back() const { return !queue_.empty(); }

 private:
  struct QueuedEvent {
    Event event;
    bool unsettled = false;
  };
  // Memory that is not settled yet. Both pointers point into `queue_`; a deque does not move its
  // elements when it grows or shrinks at the ends.
  struct Candidate {
    QueuedEvent* memory;
    Event* range;  // what gave it an address: the same event, a kMap, or null
  };
  struct ThreadClaims {
    std::vector<Candidate> candidates;
    uint64_t deadline = 0;
  };
  struct PoolHistory {
    bool has_claimed = false;
    bool reports_segments = false;
  };

  void forget_reused(const Event& range);
  void follow(ThreadClaims& thread, QueuedEvent& queued);
  void follow_segments(const Event& event);
  void follow_handle(ThreadClaims& thread, Event& event);
  static void claim(ThreadClaims& thread, const Event& claim);
  void settle_unclaimed(ThreadClaims& thread, bool timed_out);
  static void settle_as_backing(const Candidate& candidate, PoolId pool, bool implied_segment);
  void release_settled();

  std::function<void(const Event&)> settled_;
  std::deque<QueuedEvent> queue_;
  std::unordered_map<uint32_t, ThreadClaims> threads_;  // those with candidates
  std::array<PoolHistory, 256> pools_{};
  // The segments that pools have declared, and those of them that are no longer mapped.
  Segments segments_;
  Segments unmapped_;
};

}  // namespace vramtap::ledger
