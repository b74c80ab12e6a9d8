#include "tools/attribute/failures.h"

#include <algorithm>

#include "tools/load/lifetime.h"

namespace vramtap::tools {
namespace {

// A handler that logs, saves a checkpoint or raises another error allocates little.
constexpr uint64_t kAllocationsOfAHandler = 200;
constexpr uint64_t kLongestShutdown = 10'000'000;  // microseconds

const pb::Snapshot* snapshot_of(const pb::Failure& failure, const pb::DeviceSummary& figures) {
  if (figures.at_oom().failure() == failure.number()) {
    return &figures.at_oom();
  }
  const auto found =
      std::ranges::find(figures.at_earlier_ooms(), failure.number(), &pb::Snapshot::failure);
  return found != figures.at_earlier_ooms().end() ? &*found : nullptr;
}

Outcome outcome_of(const Failure& failure, const pb::DeviceSummary& figures, const Trace& trace,
                   bool is_last) {
  const pb::Failure& facts = *failure.facts;
  if (facts.retried()) {
    return Outcome::kRecovered;
  }
  // Other threads keep allocating while a job shuts down, so then only the failed thread counts.
  const bool ended_soon = !trace.is_running() &&
                          trace.summary.time() < facts.time() + kLongestShutdown &&
                          figures.has_after_oom() && figures.at_oom().failure() == facts.number();
  const uint64_t allocations =
      ended_soon ? figures.after_oom().allocations() : figures.allocations() - facts.allocations();
  const uint64_t taken =
      ended_soon ? figures.after_oom().bytes_taken() : figures.bytes_taken() - facts.bytes_taken();
  const bool went_on = allocations > kAllocationsOfAHandler ||
                       (allocations != 0 && taken >= std::max(facts.size() / 2, kMiB));
  if (went_on || trace.ended_well() || !is_last) {
    return failure.place->activity.is_probe && allocations != 0 ? Outcome::kRecovered
                                                                : Outcome::kCaught;
  }
  return trace.is_running() ? Outcome::kUndecided : Outcome::kFatal;
}

}  // namespace

std::vector<Failure> failures_of(const Trace& trace, Places& places) {
  const pb::Summary& summary = trace.summary;
  std::vector<Failure> failures;
  const Failure* next_oom = nullptr;
  failures.reserve(summary.failures_size());  // so that `next_oom` stays valid
  for (auto facts = summary.failures().rbegin(); facts != summary.failures().rend(); ++facts) {
    const pb::DeviceSummary& figures = device_in(summary, facts->device());
    Failure& failure = failures.emplace_back(
        Failure{&*facts, &places.at(facts->stack()), places.catalog().shape(facts->shape())});
    failure.trace = &trace;
    failure.module = places.catalog().module_path(facts->nn_module());
    failure.snapshot = facts->is_oom() ? snapshot_of(*facts, figures) : nullptr;
    // If the driver refused a pool and the pool then gave up, the two share one outcome.
    const bool led_to_next = !facts->is_oom() && !facts->retried() && next_oom != nullptr &&
                             next_oom->facts->pool() == facts->pool();
    failure.outcome =
        led_to_next ? next_oom->outcome : outcome_of(failure, figures, trace, next_oom == nullptr);
    next_oom = facts->is_oom() && failure.reached_job() ? &failure : next_oom;
  }
  std::ranges::reverse(failures);
  return failures;
}

const Failure* latest_oom(const std::vector<Failure>& failures) {
  const Failure* found = nullptr;
  for (const Failure& failure : failures) {
    if (failure.snapshot != nullptr &&
        (found == nullptr || !found->reached_job() || failure.reached_job())) {
      found = &failure;
    }
  }
  return found;
}

}  // namespace vramtap::tools
