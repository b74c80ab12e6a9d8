#include "tools/predict/changes/change.h"

#include <algorithm>
#include <utility>

namespace vramtap::tools {

void ChangedLifetimes::on_birth(const Lifetime& original) {
  if (!change_) {
    next_.on_birth(original);
    return;
  }
  for (Lifetime life : change_(original)) {
    life.id = ++last_id_;
    entries_[life.id] = {life};
    schedule_.emplace(std::pair(life.birth.sequence, false), life.id);
    if (life.death) {
      schedule_.emplace(std::pair(std::max(life.death->sequence, life.birth.sequence), true),
                        life.id);
    } else {
      followers_.emplace(original.id, life.id);
    }
  }
  play_up_to(original.birth.sequence);
}

void ChangedLifetimes::on_death(const Lifetime& original) {
  if (!change_) {
    next_.on_death(original);
  }
  while (const auto follower = followers_.extract(original.id)) {
    if (auto entry = entries_.extract(follower.mapped()); entry && entry.mapped().is_born) {
      entry.mapped().life.death = original.death;
      entry.mapped().life.waits_for_stream = original.waits_for_stream;
      next_.on_death(entry.mapped().life);
    }
  }
}

// An id is scheduled once for its birth, and again if it has a death of its own.
void ChangedLifetimes::play_up_to(uint64_t sequence) {
  while (!schedule_.empty() && schedule_.begin()->first.first <= sequence) {
    const auto entry = entries_.find(schedule_.extract(schedule_.begin()).mapped());
    if (entry != entries_.end() && !std::exchange(entry->second.is_born, true)) {
      next_.on_birth(entry->second.life);
    } else if (entry != entries_.end()) {
      next_.on_death(entries_.extract(entry).mapped().life);
    }
  }
}

}  // namespace vramtap::tools
