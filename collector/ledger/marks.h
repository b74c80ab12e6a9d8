// The instants that a job has named.
#pragma once

#include <deque>

#include "collector/ledger/accounts.h"
#include "proto/trace/limits.h"

namespace vramtap::ledger {

class Marks {
 public:
  void add(const Event& event, const Accounts& accounts) {
    if (kept_.size() == trace::kMaxMarks) {
      kept_.erase(kept_.begin() + trace::kMaxMarks / 2);
    }
    pb::Mark& mark = kept_.emplace_back();
    mark.set_name(static_cast<uint32_t>(event.extra));
    mark.set_time(event.time);
    mark.set_stack(static_cast<uint32_t>(event.stack));
    for (const auto& [device, account] : accounts.by_device) {
      pb::Level& level = *mark.add_allocated();
      level.set_device(device);
      level.set_bytes(account.figures().allocated);
    }
    ++count_;
  }

  void write(pb::Summary& out) const {
    out.mutable_marks()->Add(kept_.begin(), kept_.end());
    out.set_mark_count(count_);
  }

 private:
  std::deque<pb::Mark> kept_;  // the first and the latest marks
  uint64_t count_ = 0;
};

}  // namespace vramtap::ledger
