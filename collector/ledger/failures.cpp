#include "collector/ledger/failures.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

constexpr size_t kMostKept = 1024;
constexpr size_t kMaxConsecutiveRefusals = 64;
// A pool's own retry can take this many microseconds, because emptying its cache waits for the GPU.
// A later allocation is the program's reaction, and not a retry.
constexpr uint64_t kRetryTime = 2'000'000;

}  // namespace

std::vector<pb::Failure*> Failures::take_refusals(uint32_t thread) {
  std::vector<pb::Failure*> failures;
  if (const auto numbers = refusals_.extract(thread); !numbers.empty()) {
    for (const uint64_t number : numbers.mapped()) {
      const auto found = std::ranges::lower_bound(kept_, number, {}, &pb::Failure::number);
      if (found != kept_.end() && found->number() == number) {
        failures.push_back(&*found);
      }
    }
  }
  return failures;
}

void Failures::look_for_retry(const Event& event) {
  const bool on_device = event.takes_device_memory();
  if ((event.kind != Kind::kAllocate && event.kind != Kind::kBlockAllocate) || !on_device) {
    return;
  }
  // A pool that is refused may settle for less.
  const bool by_pool = event.kind == Kind::kBlockAllocate ||
                       (event.pool != PoolId::kNone && event.memory == Memory::kDevice);
  for (pb::Failure* refusal : take_refusals(event.thread)) {
    const bool same_pool =
        refusal->pool() == static_cast<uint32_t>(event.pool) && refusal->device() == event.device;
    const bool at_once = event.time - refusal->time() < kRetryTime || !refusal->is_oom();
    const bool enough = event.size >= (by_pool ? refusal->size() / 2 : refusal->size());
    refusal->set_retried(same_pool && at_once && (enough || !refusal->is_oom()));
  }
}

void Failures::add(const Event& event) {
  const bool from_pool = event.kind == Kind::kPoolFailure;
  if (!is_out_of_memory(event)) {
    return;
  }
  pb::Failure failure;
  failure.set_number(++count_);
  failure.set_time(event.time);
  failure.set_device(event.device);
  failure.set_size(event.size);
  failure.set_stack(static_cast<uint32_t>(event.stack));
  failure.set_shape(event.shape.number());
  failure.set_nn_module(event.nn_module());
  failure.set_pool(static_cast<uint32_t>(event.pool));
  failure.set_from_pool(from_pool);
  failure.set_refused(!from_pool);
  if (event.address != 0) {
    failure.set_free(event.address - 1);
  }
  // A refusal to a pool is not an OOM yet. The pool empties its cache and asks again, and reports
  // its own failure if that is refused too.
  const bool on_device = event.takes_device_memory();
  failure.set_is_oom(on_device && event.device != kNoDevice && !event.has(flag::kAskedByPool));

  if (from_pool) {
    for (pb::Failure* refusal : take_refusals(event.thread)) {
      if (refusal->pool() == failure.pool()) {  // a part of this OOM, not one of its own
        failure.set_refused(true);
        refusal->set_is_oom(false);
        accounts_.of(event.device).forget_oom(refusal->number());
      }
    }
  } else {
    std::deque<uint64_t>& numbers = refusals_[event.thread];
    numbers.push_back(count_);
    if (numbers.size() > kMaxConsecutiveRefusals) {
      numbers.pop_front();
    }
  }
  if (event.device != kNoDevice) {
    accounts_.of(event.device).note_failure(failure, event.thread);
  }
  for (auto& [device, account] : accounts_.by_device) {
    if (failure.is_oom()) {
      account.note_oom_in_process();
    }
  }
  if (kept_.size() == kMostKept) {
    kept_.erase(kept_.begin() + kMostKept / 2);
  }
  kept_.push_back(std::move(failure));
}

void Failures::note_cap(const Event& event) {
  const auto last = std::find_if(kept_.rbegin(), kept_.rend(), [&](const pb::Failure& failure) {
    return failure.from_pool() && failure.device() == event.device &&
           failure.pool() == static_cast<uint32_t>(event.pool);
  });
  if (last != kept_.rend()) {
    last->set_cap(event.size);
  }
}

void Failures::write(pb::Summary& out) const {
  for (const pb::Failure& failure : kept_) {
    *out.add_failures() = failure;
  }
  out.set_failure_count(count_);
}

}  // namespace vramtap::ledger
