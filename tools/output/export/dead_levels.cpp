// That a block was dead is known only at its end. So the changes are held back for a window of
// births, and a first pass finds the few blocks that were dead for longer than that.
#include "tools/output/export/dead_levels.h"

#include <map>

#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

constexpr uint64_t kBirthsHeldBack = 1 << 16;

class DeadLevels {
 public:
  DeadLevels(const ProcessDevice& device, const std::function<void(uint64_t, uint64_t)>& visit)
      : device_(device), attribute_(device), visit_(visit) {}

  void play() {
    const auto add_long = [&](const Lifetime& life) {
      if (const std::optional<Moment> since = life.uses.unused_since;
          since && is_long(life, *since) && is_dead(life)) {
        change(*since, life, 1);
      }
    };
    LifetimeReader(device_.trace, device_.figures, {.on_death = add_long, .on_survivor = add_long})
        .play_all();
    LifetimeReader(device_.trace, device_.figures,
                   {.on_birth = [&](const Lifetime& life) { release(life.birth.sequence); },
                    .on_death = [&](const Lifetime& life) { add_death(life); }})
        .play_all();
    release(UINT64_MAX);
  }

 private:
  static bool is_long(const Lifetime& life, const Moment& since) {
    return !life.death || since.sequence + kBirthsHeldBack < life.death->sequence;
  }

  [[nodiscard]] bool is_dead(const Lifetime& life) const {
    return attribute_(life).usage == Usage::kDead;
  }

  void change(const Moment& moment, const Lifetime& life, int sign) {
    changes_[{moment.time, moment.sequence}] += sign * static_cast<int64_t>(life.size);
  }

  void add_death(const Lifetime& life) {
    const std::optional<Moment> since = life.uses.unused_since;
    if (!since || !life.death || !is_dead(life)) {
      return;
    }
    if (!is_long(life, *since)) {
      change(*since, life, 1);
    }
    change(*life.death, life, -1);
  }

  // Gives out the changes that no block can add to once the birth `sequence` has come.
  void release(uint64_t sequence) {
    while (!changes_.empty() && changes_.begin()->first.second + kBirthsHeldBack < sequence) {
      const auto first = changes_.extract(changes_.begin());
      level_ += first.mapped();
      if (first.mapped() != 0) {
        // It can fall below zero if the file has grown since the first pass.
        visit_(first.key().first, static_cast<uint64_t>(std::max<int64_t>(level_, 0)));
      }
    }
  }

  const ProcessDevice& device_;
  const LifetimeAttributor attribute_;
  const std::function<void(uint64_t, uint64_t)>& visit_;
  std::map<std::pair<uint64_t, uint64_t>, int64_t> changes_;  // by time and sequence
  int64_t level_ = 0;
};

}  // namespace

void for_each_dead_level(const ProcessDevice& device,
                         const std::function<void(uint64_t time, uint64_t bytes)>& visit) {
  DeadLevels(device, visit).play();
}

}  // namespace vramtap::tools
