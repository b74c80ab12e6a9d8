#include "tools/predict/trial.h"

#include <algorithm>
#include <numeric>

#include "proto/ring/card.h"

namespace vramtap::tools {

class CappedPlayer {
 public:
  CappedPlayer(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope,
               uint64_t cap, AddressOrder order)
      : log_(log),
        pool_(settings, log.caches, log.slots,
              {.descends = log.placement.descends, .order = order}),
        scope_(scope),
        cap_(cap),
        growth_(log.slots) {
    hold(0);
  }

  bool perform(const ReplayEvent& event) {
    if (!serve(event)) {
      trial_.fits = false;
      trial_.refused = event;
    }
    return trial_.fits;
  }

  [[nodiscard]] uint64_t fingerprint() const {
    uint64_t hash = pool_.fingerprint();
    for (const uint64_t value : {outside_, in_use_, overhead_, loading_}) {
      hash = mix(hash, value);
    }
    return std::accumulate(growth_.begin(), growth_.end(), hash, mix);
  }

  [[nodiscard]] const Trial& trial() const { return trial_; }
  void lower_cap(uint64_t cap) {
    cap_ = cap;
    if (trial_.tightest.total() > cap) {  // only what it holds from the start can be that much
      trial_.tightest = {};
    }
  }

 private:
  bool serve(const ReplayEvent& event) {
    switch (event.action) {
      case Action::kAllocate:
      case Action::kFatalRequest:
        return request(event);
      case Action::kRefusedRequest:
        pool_.empty_cache();
        return true;
      case Action::kSegmentGained:
        pool_.addresses().expect(event.extra, event.size);
        return true;
      case Action::kDirectAllocate:
        growth_[event.slot] = event.size - event.extra;
        all_growth_ += growth_[event.slot];
        return true;
      case Action::kDirectFree:
        all_growth_ -= std::exchange(growth_[event.slot], 0);
        return true;
      case Action::kOutside:
        in_use_ = event.extra + all_growth_;
        outside_ = scope_ == CapScope::kDeviceInUse ? in_use_ : event.size + all_growth_;
        note_allocated();
        return hold(pool_.reserved());
      case Action::kOverhead:
        return load_kernels(event.size);
      case Action::kOverheadSeen:
        overhead_ = event.size;
        loading_ = 0;
        return true;
      default:
        apply_to_pool(event, log_, pool_);
        return true;
    }
  }

  [[nodiscard]] CardUse card_use(uint64_t reserved) const {
    CardUse held{.pool = reserved, .pool_in_use = pool_.allocated()};
    if (scope_ != CapScope::kPool) {
      held.outside = outside_;
      held.overhead = overhead_ + kUnlistedOverhead;
    }
    return held;
  }

  bool hold(uint64_t reserved) {
    const CardUse held = card_use(reserved);
    if (held.total() > cap_) {
      return false;
    }
    if (held.total() > trial_.tightest.total()) {
      trial_.tightest = held;
    }
    if (loading_ != 0) {
      trial_.held_at_last_load = std::max(trial_.held_at_last_load, held.total());
    }
    return true;
  }

  void note_allocated() {
    trial_.allocated_peak = std::max(trial_.allocated_peak, pool_.allocated() + in_use_);
  }

  bool request(const ReplayEvent& event) {
    const uint64_t others = card_use(0).total();
    ReserveLimit limit{.bytes = cap_ - std::min(others, cap_),
                       .by_segment = scope_ == CapScope::kPool};
    const bool is_served = pool_.take(event.slot, event.cache, event.size, limit);
    note_allocated();
    if (limit.highest_granted != 0) {
      hold(limit.highest_granted);
    }
    if (loading_ != 0 && limit.lowest_refused != kUnlimited) {
      trial_.risky_from = std::min(trial_.risky_from, limit.lowest_refused + others - loading_);
    }
    if (event.action == Action::kFatalRequest) {
      pool_.free(event.slot);
    }
    return is_served;
  }

  // The first overhead is the context, which is there before any cache.
  bool load_kernels(uint64_t overhead) {
    loading_ = overhead_ != 0 && scope_ != CapScope::kPool ? overhead - overhead_ : 0;
    overhead_ = overhead;
    if (!hold(pool_.reserved())) {
      trial_.risky_from = 0;
      pool_.empty_cache();
    }
    return hold(pool_.reserved());
  }

  const ReplayLog& log_;
  PoolModel pool_;
  CapScope scope_;
  uint64_t cap_;
  Trial trial_;
  uint64_t outside_ = 0;
  uint64_t in_use_ = 0;  // of `outside_`
  uint64_t overhead_ = 0;
  uint64_t loading_ = 0;  // the part of `overhead_` that may not be there yet
  // What a scaled log adds to each direct allocation. These wrap, for one that shrinks.
  std::vector<uint64_t> growth_;
  uint64_t all_growth_ = 0;
};

struct FallingTrials::Copy {
  CappedPlayer player;
  size_t range;  // the next in the log's order
};

FallingTrials::FallingTrials(const ReplayLog& log, const AllocatorSettings& settings,
                             CapScope scope, AddressOrder order)
    : log_(log) {
  copies_.push_back({{log, settings, scope, kUnlimited, order}, 0});
}

FallingTrials::~FallingTrials() = default;

Trial FallingTrials::try_cap(uint64_t cap) {
  constexpr size_t kMostCopies = 64;
  while (copies_.size() > 1 && copies_.back().player.trial().tightest.total() > cap) {
    copies_.pop_back();
  }
  CappedPlayer player = copies_.back().player;
  player.lower_cap(cap);
  // A copy costs about as much as playing an event for each block.
  const uint64_t spacing = std::max({log_.events.size() / kMostCopies, 16 * log_.slots, 1UL << 13});
  uint64_t copied_at = 0;
  const uint64_t work = play(log_, player, copies_.back().range, [&](size_t range, uint64_t done) {
    if (done - copied_at >= spacing && copies_.size() < kMostCopies) {
      copied_at = done;
      copies_.push_back({player, range});
    }
  });
  Trial trial = player.trial();
  trial.work = work;
  return trial;
}

Trial try_cap(const ReplayLog& log, const AllocatorSettings& settings, CapScope scope, uint64_t cap,
              AddressOrder order) {
  CappedPlayer player(log, settings, scope, cap, order);
  const uint64_t work = play(log, player);
  Trial trial = player.trial();
  trial.work = work;
  return trial;
}

}  // namespace vramtap::tools
