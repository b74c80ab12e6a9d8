#include <algorithm>

#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

class Auditor {
 public:
  Auditor(const ReplayLog& log, const AllocatorSettings& settings)
      : log_(log),
        pool_(settings, log.caches, log.slots,
              {.descends = log.placement.descends, .always_as_recorded = true}) {
    result_.requests = log.requests;
  }

  bool perform(const ReplayEvent& event) {
    if (event.action == Action::kRestart) {
      return false;
    }
    if (event.action == Action::kAllocate || event.action == Action::kRefusedRequest ||
        event.action == Action::kFatalRequest) {
      request(event);
    } else if (event.action == Action::kSegmentGained) {
      recorded_ += event.size;
      pool_.addresses().expect(event.extra, event.size);
    } else if (event.action == Action::kSegmentLost) {
      recorded_ -= event.size;
      // A first attempt mapped these pages and gave them back, so stop expecting their address.
      pool_.addresses().end_request();
    } else if (event.action == Action::kPressure) {
      pressure_ = event.size;
    } else {
      apply_to_pool(event, log_, pool_);
    }
    return true;
  }

  [[nodiscard]] uint64_t fingerprint() const {
    return mix(mix(pool_.fingerprint(), recorded_), pressure_.value_or(1));
  }

  Audit finish() {
    compare();
    return result_;
  }
  [[nodiscard]] uint64_t misplaced() const { return misplaced_; }

 private:
  void request(const ReplayEvent& event) {
    const bool was_served = event.action == Action::kAllocate;
    ReserveLimit limit;
    if (const std::optional<uint64_t> pressure = std::exchange(pressure_, {})) {
      limit = *pressure != 0 ? ReserveLimit{.bytes = *pressure}
              : was_served   ? ReserveLimit{.by_segment = true, .refuses_once = true}
                             : ReserveLimit{.bytes = 0, .by_segment = true};
    }
    const bool is_served = pool_.take(event.slot, event.cache, event.size, limit);
    result_.same_ooms &= is_served == was_served;
    if (ReserveLimit unlimited; !is_served && was_served) {
      pool_.take(event.slot, event.cache, event.size, unlimited);
    } else if (!was_served) {
      pool_.free(event.slot);
    }
    misplaced_ += was_served && pool_.address_of(event.slot) != event.extra ? 1 : 0;
    compare();
  }

  void compare() {
    const uint64_t replayed = pool_.reserved();
    result_.worst_error = std::max(result_.worst_error,
                                   std::max(replayed, recorded_) - std::min(replayed, recorded_));
    result_.recorded_peak = std::max(result_.recorded_peak, recorded_);
    result_.replayed_peak = std::max(result_.replayed_peak, replayed);
  }

  const ReplayLog& log_;
  PoolModel pool_;
  Audit result_;
  uint64_t recorded_ = 0;
  uint64_t misplaced_ = 0;
  std::optional<uint64_t> pressure_;
};

}  // namespace

Audit audit(ReplayLog& log, uint64_t card_total) {
  card_total = plausible(card_total);
  const auto run = [&](bool prefers_oldest) {
    AllocatorSettings settings = log.settings;
    settings.prefers_oldest = prefers_oldest;
    settings.expandable_range =
        card_total != 0 ? card_total + card_total / 8 : settings.expandable_range;
    Auditor auditor(log, settings);
    play(log, auditor);
    const Audit result = auditor.finish();
    return std::pair(std::pair(result.worst_error, auditor.misplaced()), result);
  };
  const auto [faults, result] = run(log.settings.prefers_oldest);
  if (faults.first == 0 && faults.second == 0) {
    return result;
  }
  const auto [other_faults, other] = run(!log.settings.prefers_oldest);
  log.settings.prefers_oldest ^= other_faults < faults;
  return other_faults < faults ? other : result;
}

}  // namespace vramtap::tools
