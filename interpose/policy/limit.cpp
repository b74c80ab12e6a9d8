// The library does not track how much the job holds. Near the limit it asks the collector, which
// has the ledger and NVML.
#include "interpose/policy/limit.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/process/system.h"
#include "proto/ring/card.h"

namespace vramtap::interpose::policy {
namespace {

constexpr uint64_t kPage = uint64_t{2} << 20;
// An upper estimate of the overhead, and of how much it can grow between two requests.
constexpr uint64_t kOverheadAllowance = uint64_t{1} << 30;

struct DeviceBudget {
  // The collector's last answer plus everything granted since; 0 before the first answer.
  uint64_t used;
  // The bytes granted to requests that have not returned yet.
  std::atomic<uint64_t> in_flight;
};
struct DeviceBudgets {
  SpinLock lock;
  bool has_warned;
  DeviceBudget of[ring::kMaxUsageDevices];
};
constinit PerProcess<DeviceBudgets> budgets;

DeviceBudgets* budgets_if_limited(DeviceOrdinal device) {
  const bool applies =
      settings().limit != 0 && device < ring::kMaxUsageDevices && Recording::current() != nullptr;
  return applies ? budgets.get() : nullptr;
}

bool request_usage(ring::Header& header) {
  const uint32_t question = ++header.usage_requested;
  const uint64_t deadline = ring::now_ns() + 5000 * ring::kMillisecond;
  uint64_t heartbeat = header.heartbeat;
  uint64_t heard = ring::now_ns();
  ring::ring_doorbell(header);
  for (uint32_t usage_answered = 0; (usage_answered = header.usage_answered) != question;) {
    if (header.collector != ring::CollectorState::kRunning || ring::now_ns() > deadline) {
      return false;
    }
    if (ring::now_ns() - heard > 1000 * ring::kMillisecond) {
      if (std::exchange(heartbeat, header.heartbeat) == header.heartbeat) {
        return false;
      }
      heard = ring::now_ns();
    }
    ring::wait_while(header.usage_answered, usage_answered, 20 * ring::kMillisecond);
  }
  return true;
}

// Updates the device's used bytes. Returns false if the collector does not answer, in which case
// the limit is not enforced.
bool refresh(DeviceBudgets& all, DeviceOrdinal device) {
  Recording& recording = *Recording::current();
  ring::Header& header = recording.header();
  const uint64_t in_flight = all.of[device].in_flight;
  // A collector that has left a question unanswered is not waited for again.
  if (header.usage_requested != header.usage_answered || !request_usage(header)) {
    if (!std::exchange(all.has_warned, true) && header.job == ring::JobState::kRunning) {
      warn({"the collector does not answer, so --limit does not hold until it does."});
    }
    return false;
  }
  const uint64_t reserved = header.usage[device].reserved;
  uint64_t used = header.usage[device].footprint;
  if (used == 0 || used < reserved) {
    // NVML gave no usable footprint. Assume that the process has the card to itself, so that
    // everything used beyond `reserved` is its overhead.
    const CardMemory card = card_memory(device).value_or(CardMemory{});
    used = std::clamp(card.total - card.free, reserved, reserved + kOverheadAllowance);
  }
  all.of[device].used = used + kUnlistedOverhead + in_flight;
  return true;
}

bool wait_for_others(const DeviceBudget& card) {
  const uint64_t deadline = ring::now_ns() + 10'000 * ring::kMillisecond;
  while (card.in_flight != 0 && ring::now_ns() < deadline) {
    sleep_briefly();
  }
  return card.in_flight == 0;
}

}  // namespace

uint64_t limited_total(uint64_t total) {
  return settings().limit != 0 ? std::min(total, settings().limit) : total;
}

uint64_t limited_free(DeviceOrdinal device, uint64_t free) {
  DeviceBudgets* all = budgets_if_limited(device);
  if (all == nullptr) {
    return limited_total(free);
  }
  const std::lock_guard hold(all->lock);
  const uint64_t limit = settings().limit;
  return std::min(free,
                  limit - (refresh(*all, device) ? std::min(all->of[device].used, limit) : 0));
}

Grant::Grant(DeviceOrdinal device, uint64_t bytes, bool from_pool) : device_(device) {
  DeviceBudgets* all = budgets_if_limited(device);
  if (all == nullptr || bytes == 0) {
    return;
  }
  const uint64_t limit = settings().limit;
  // The driver takes back what its pools have cached before it refuses.
  const uint64_t idle = idle_in_cuda_pools(device);
  const std::lock_guard hold(all->lock);
  DeviceBudget& card = all->of[device];
  // A request that fits in CUDA's pools takes no new memory. That does not hold once `used` is
  // above the limit: the cache was then already granted to another request, and only the real card
  // still has it.
  if (from_pool && bytes <= idle && card.used <= limit) {
    return;
  }
  const uint64_t wanted = std::min(bytes, limit);
  const uint64_t cost =
      wanted > kPage / 2 && !from_pool ? (wanted + kPage - 1) / kPage * kPage : wanted;
  const auto fits = [&] { return !refresh(*all, device) || card.used + cost <= limit + idle; };
  if (card.used == 0 || card.used + cost + kOverheadAllowance > limit) {
    // Another thread's request is counted twice from when the driver serves it until it returns. So
    // before refusing, wait for such requests and check again.
    const bool others_are_asking = card.in_flight != 0;
    is_granted_ = fits() || (others_are_asking && wait_for_others(card) && fits());
  }
  in_flight_ = is_granted_ ? cost : 0;
  card.used += in_flight_;
  card.in_flight += in_flight_;
}

Grant::~Grant() {
  if (in_flight_ != 0) {
    budgets.peek()->of[device_].in_flight -= in_flight_;
  }
}

}  // namespace vramtap::interpose::policy
