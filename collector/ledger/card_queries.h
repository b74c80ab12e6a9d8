// Finds the job's queries of free memory that were followed by the largest allocations. Such a job
// probably sizes a cache by the answer.
#pragma once

#include <algorithm>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

class CardQueries {
 public:
  void add(const Event& query, uint64_t allocated) {
    std::ranges::stable_sort(queries_, std::greater(), &TrackedQuery::increase);
    queries_.resize(std::min(queries_.size(), kMostQueries - 1));
    queries_.push_back({query, allocated});
    allocations_left_ = kMaxFollowingAllocations;
  }

  // Call this after each allocation.
  void note_allocation(uint64_t allocated, uint64_t time) {
    if (allocations_left_ == 0) {
      return;
    }
    --allocations_left_;
    if (TrackedQuery& latest = queries_.back(); allocated > latest.allocated + latest.increase) {
      latest.increase = allocated - latest.allocated;
      latest.followed_until = time;
    }
  }

  void write(pb::DeviceSummary& out) const {
    std::vector<TrackedQuery> queries = queries_;
    std::erase_if(queries, [](const TrackedQuery& one) { return one.increase == 0; });
    std::ranges::stable_sort(queries, std::greater(), &TrackedQuery::increase);
    for (const TrackedQuery& one : queries) {
      pb::CardQuery& query = out.has_query() ? *out.add_other_queries() : *out.mutable_query();
      query.set_time(one.event.time);
      query.set_free(one.event.size);
      query.set_stack(static_cast<uint32_t>(one.event.stack));
      query.set_followed_until(one.followed_until);
    }
  }

 private:
  // This covers a cache that has a tensor or two for each layer of a model.
  static constexpr int kMaxFollowingAllocations = 1024;
  // Several are kept, because loading the weights may follow a query too, and take more than the
  // cache.
  static constexpr size_t kMostQueries = 4;

  struct TrackedQuery {
    Event event;
    uint64_t allocated = 0;  // when it was asked
    uint64_t increase = 0;
    uint64_t followed_until = 0;
  };
  std::vector<TrackedQuery> queries_;  // the latest is last
  int allocations_left_ = 0;
};

}  // namespace vramtap::ledger
