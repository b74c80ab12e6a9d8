// Ties each new height of CUDA's overhead to the calls that caused it.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

// A call tells how far the card's free bytes fell, which another process may have caused. So it
// gets no more than the samples around it show this process's overhead to have risen.
class OverheadOwners {
 public:
  void add_call(const Event& call) {
    if (call.extra > static_cast<uint64_t>(kLastOverheadCause)) {
      return;
    }
    if (call.size == unowned_) {  // in a dry run, the sample comes during the call
      add_owner(call, std::exchange(unowned_, 0));
    } else if (pending_.size() < kMostOwners) {
      pending_.push_back(call);
    }
  }

  void add_sample(uint64_t overhead) {
    // The first sample has the context in it, and so confirms nothing. A stack limit needs no
    // confirming, since the job has checked it against the number of the card's threads.
    const bool is_first = highest_ == 0;
    unowned_ = overhead - std::min(overhead, highest_);
    highest_ += unowned_;
    std::ranges::stable_sort(pending_, std::greater(), &Event::size);
    for (const Event& call : pending_) {
      const uint64_t bytes = std::min(call.size, unowned_);
      if (bytes > call.size / 2 &&
          (!is_first || static_cast<OverheadCause>(call.extra) == OverheadCause::kStackLimit)) {
        add_owner(call, bytes);
        unowned_ -= bytes;
      }
    }
    pending_.clear();
  }

  void note_footprint_peak(uint64_t overhead) { at_footprint_peak_ = overhead; }

  void write(pb::DeviceSummary& out) const {
    out.set_overhead_off_peak(highest_ - std::min(highest_, at_footprint_peak_));
    for (const auto& [key, owner] : owners_) {
      *out.add_overhead_owners() = owner;
    }
  }

 private:
  static constexpr size_t kMostOwners = 1024;

  void add_owner(const Event& call, uint64_t bytes) {
    const StackId stack = owners_.size() < kMostOwners ? call.stack : StackId::kNone;
    pb::OverheadOwner& owner = owners_[{call.extra, stack}];
    owner.set_cause(static_cast<uint32_t>(call.extra));
    owner.set_stack(static_cast<uint32_t>(stack));
    owner.set_bytes(owner.bytes() + bytes);
    owner.set_calls(owner.calls() + 1);
    owner.set_limit(call.address);
  }

  std::vector<Event> pending_;  // since the last sample
  std::map<std::pair<uint64_t, StackId>, pb::OverheadOwner> owners_;
  uint64_t highest_ = 0;
  uint64_t at_footprint_peak_ = 0;
  uint64_t unowned_ = 0;  // of the rise at the last sample
};

}  // namespace vramtap::ledger
