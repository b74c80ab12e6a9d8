// Requests that failed for lack of memory, and what their threads did next.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "collector/ledger/accounts.h"

namespace vramtap::ledger {

inline bool is_out_of_memory(const Event& event) {
  return event.kind == Kind::kPoolFailure ||
         (event.kind == Kind::kDriverFailure && event.extra == kOutOfMemoryResult);
}

class Failures {
 public:
  explicit Failures(Accounts& accounts) : accounts_(accounts) {}

  // Call for every event, before it is applied.
  void follow(const Event& event) {
    if (!refusals_.empty()) {
      look_for_retry(event);
    }
  }

  // For kDriverFailure and kPoolFailure.
  void add(const Event& event);
  void note_cap(const Event& event);

  [[nodiscard]] uint64_t count() const { return count_; }
  void resume_count(uint64_t count) { count_ = std::max(count_, count); }
  void write(pb::Summary& out) const;

 private:
  void look_for_retry(const Event& event);
  // Clears the thread's list of refusals, and returns those that are still in `kept_`.
  std::vector<pb::Failure*> take_refusals(uint32_t thread);

  Accounts& accounts_;
  std::deque<pb::Failure> kept_;  // sorted by number; holds the first and the latest failures
  uint64_t count_ = 0;
  // By thread: the numbers of the driver's refusals since its last allocation.
  std::unordered_map<uint32_t, std::deque<uint64_t>> refusals_;
};

}  // namespace vramtap::ledger
