// The events are played twice: a block's category is known only at its end, and the highest instant
// of a stretch only after it.
#include "tools/output/html/timeline.h"

#include <map>

namespace vramtap::tools {
namespace {

// These limits keep a whole page under 5 MB.
constexpr size_t kMostChanges = 240'000;
constexpr size_t kMostGroups = 24'000;
constexpr size_t kMostShapesOfStack = 16;
constexpr uint64_t kStretches = 1600;
constexpr size_t kMostMarks = 256;

class GroupTable {
 public:
  GroupTable(std::vector<BlockGroup>& all, size_t most) : all_(all), most_(most) {}

  uint32_t index_of(const Lifetime& life, Category category, bool keeps_shape) {
    const BlockGroup exact{life.birth.stack, life.shape_id, life.pool, category};
    if (const auto known = indices_.find(exact); known != indices_.end()) {
      return known->second;
    }
    BlockGroup group = exact;
    if (all_.size() >= most_) {
      group = {0, 0, exact.pool, exact.category, true};
    } else if (++shapes_[exact.stack] > kMostShapesOfStack && !keeps_shape) {
      group = {exact.stack, 0, exact.pool, exact.category, true};
    }
    const auto [entry, is_new] = indices_.try_emplace(group, all_.size());
    if (is_new) {
      all_.push_back(group);
    }
    return indices_[exact] = entry->second;
  }

 private:
  std::vector<BlockGroup>& all_;
  size_t most_;
  std::map<BlockGroup, uint32_t> indices_;
  std::map<uint32_t, size_t> shapes_;  // by stack
};

void add_change(DeadChanges& changes, uint32_t group, int64_t bytes) {
  changes[group] += bytes;
  if (changes[group] == 0) {
    changes.erase(group);
  }
}

KeyInstant describe(KeyInstant key, const DeviceReport& device, GroupTable& groups) {
  key.blocks = device.blocks_at(*key.snapshot);
  std::multimap<uint64_t, size_t, std::greater<>> largest_first;
  for (size_t index = 0; index < key.blocks.size(); ++index) {
    largest_first.emplace(key.blocks[index].size, index);
  }
  std::map<uint32_t, Amount> amounts;
  key.group_of_block.resize(key.blocks.size());
  for (const auto& [size, index] : largest_first) {
    const Block& block = key.blocks[index];
    key.group_of_block[index] = groups.index_of(block, block.category, true);
    amounts[key.group_of_block[index]].add(block, 1);
    if (block.usage == Usage::kDead) {
      add_change(key.dead, key.group_of_block[index], static_cast<int64_t>(block.size));
    }
  }
  key.amounts.assign(amounts.begin(), amounts.end());
  return key;
}

std::vector<KeyInstant> key_instants_of(const DeviceReport& device, GroupTable& groups) {
  using What = KeyInstant::What;
  std::vector<KeyInstant> all = {
      describe({What::kPeak, &device.figures.at_peak()}, device, groups)};
  for (const Failure& failure : device.failures) {
    if (failure.snapshot != nullptr && failure.reached_job()) {
      all.push_back(describe({What::kOom, failure.snapshot, &failure}, device, groups));
    }
  }
  all.push_back(describe({What::kEnd, &device.figures.at_end()}, device, groups));
  return all;
}

// Plays a device's events, and calls visit(event, instant, levels) after each that changed
// anything. Both passes use this, so they number the instants alike.
template <class Visit>
void for_each_change(const DeviceReport& device, const LifetimeVisitor& blocks, Visit visit) {
  bool has_changed = false;
  const auto noting = [&](const auto& next) {
    return [&](const Lifetime& life) {
      has_changed = true;
      if (next) {
        next(life);
      }
    };
  };
  LifetimeReader reader(device.trace, device.figures,
                        {noting(blocks.on_birth), noting(blocks.on_death), blocks.on_survivor});
  Levels levels;
  for (uint64_t number = 0; reader.peek() != nullptr;) {
    const Event& event = reader.play_next();
    const Levels before = std::exchange(levels, reader.levels());
    if (std::exchange(has_changed, false) || levels != before || event.kind == Kind::kMark ||
        event.kind == Kind::kPoolFailure) {
      visit(event, TimelineInstant{++number, event.time, levels.allocated}, levels);
    }
  }
  reader.play_all();
}

Levels higher(const Levels& one, const Levels& other) {
  return {std::max(one.allocated, other.allocated), std::max(one.reserved, other.reserved),
          std::max(one.footprint, other.footprint)};
}

class TimelineBuilder {
 public:
  TimelineBuilder(const DeviceReport& device, size_t shares)
      : device_(device),
        attribute_(device),
        groups_(timeline_.groups, kMostGroups / shares),
        budget_(kMostChanges / shares) {
    uint64_t changes = device.figures.allocations() + device.figures.frees();
    if (device.trace.summary.thinned()) {
      LifetimeReader reader(device.trace, device.figures);
      for (changes = 0; reader.peek() != nullptr; ++changes) {
        reader.play_next();
      }
    }
    const uint64_t stretches = std::max<uint64_t>(kStretches / shares, 100);
    change_width_ = changes / stretches + 1;
    time_width_ = device.trace.summary.time() / (stretches / 4) + 1;
  }

  Timeline write() {
    timeline_.key_instants = key_instants_of(device_, groups_);
    take_samples(choose_instants());
    keep_within(budget_);
    return std::move(timeline_);
  }

 private:
  std::vector<uint64_t> choose_instants() {
    PeakSampler sampler(change_width_, time_width_);
    const auto on_end = [&](const Lifetime& life) {
      categories_.resize(std::max<size_t>(categories_.size(), life.id + 1));
      categories_[life.id] = attribute_(life).category;
    };
    for_each_change(
        device_, {.on_death = on_end, .on_survivor = on_end},
        [&](const Event& event, TimelineInstant instant, const Levels& /*levels*/) {
          instant.is_pinned = event.kind == Kind::kMark && timeline_.marks.size() < kMostMarks;
          if (instant.is_pinned) {
            timeline_.marks.push_back({static_cast<uint32_t>(event.extra), instant.number});
          }
          sampler.add(instant);
        });
    return sampler.finish();
  }

  uint32_t group_of(const Lifetime& life) {
    // The file may have grown since the first pass.
    const Category category =
        life.id < categories_.size() ? categories_[life.id] : Category::kOther;
    return groups_.index_of(life, category, false);
  }

  void count_block(const Lifetime& life) {
    const uint32_t index = group_of(life);
    tallies_.resize(timeline_.groups.size());
    Tally& tally = tallies_[index];
    tally.now.add(life, life.death ? -1 : 1);
    if (!std::exchange(tally.is_listed, true)) {
      touched_.push_back(index);
    }
  }

  // A block's last use is known only at its end, so this amends samples that have been taken.
  void count_dead(const Lifetime& life) {
    const std::optional<Moment> since = life.uses.unused_since;
    if (!since) {
      return;
    }
    const auto first =
        std::ranges::upper_bound(timeline_.samples, std::pair(since->sequence, since->time), {},
                                 [](const TimelinePoint& sample) {
                                   return std::pair(sample.sequence, sample.instant.time);
                                 });
    if (first == timeline_.samples.end() || attribute_(life).usage != Usage::kDead) {
      return;
    }
    const uint32_t group = group_of(life);
    const auto size = static_cast<int64_t>(life.size);
    changes_ -= first->dead.size();
    add_change(first->dead, group, size);
    changes_ += first->dead.size();
    if (life.death) {
      add_change(dead_freed_, group, -size);
    }
  }

  void add_sample(const TimelineInstant& instant, const Levels& levels) {
    TimelinePoint& sample = timeline_.samples.emplace_back(TimelinePoint{instant, levels, levels});
    for (const uint32_t index : std::exchange(touched_, {})) {
      Tally& tally = tallies_[index];
      tally.is_listed = false;
      if (std::exchange(tally.sampled, tally.now) != tally.now) {
        sample.changed.emplace_back(index, tally.now);
      }
    }
    sample.dead = std::exchange(dead_freed_, {});
    sample.sequence = sequence_;
    changes_ += sample.changed.size() + sample.dead.size();
    keep_within(8 * budget_);
  }

  void take_samples(const std::vector<uint64_t>& chosen) {
    auto next = chosen.begin();
    const auto on_birth = [&](const Lifetime& life) {
      sequence_ = std::max(sequence_, life.birth.sequence);
      count_block(life);
    };
    const auto on_death = [&](const Lifetime& life) {
      count_block(life);
      count_dead(life);
    };
    for_each_change(
        device_, {on_birth, on_death, std::bind_front(&TimelineBuilder::count_dead, this)},
        [&](const Event& /*event*/, TimelineInstant instant, const Levels& levels) {
          if (next != chosen.end() && *next == instant.number) {
            instant.is_pinned =
                std::ranges::binary_search(timeline_.marks, *next++, {}, &Timeline::Mark::number);
            add_sample(instant, levels);
          } else if (next != chosen.end() && !timeline_.samples.empty()) {
            timeline_.samples.back().highs = higher(timeline_.samples.back().highs, levels);
          }
        });
  }

  // Drops samples. The changes of a dropped one pass to the next, and its highs to the one before.
  void thin() {
    PeakSampler sampler(change_width_, time_width_);
    for (const TimelinePoint& sample : timeline_.samples) {
      sampler.add(sample.instant);
    }
    const std::vector<uint64_t> chosen = sampler.finish();
    std::vector<TimelinePoint> kept;
    std::map<uint32_t, Amount> changed;
    DeadChanges dead;
    Levels highs;
    changes_ = 0;
    for (TimelinePoint& sample : timeline_.samples) {
      for (const auto& [index, amount] : sample.changed) {
        changed[index] = amount;
      }
      for (const auto& [index, bytes] : sample.dead) {
        add_change(dead, index, bytes);
      }
      Levels& previous = kept.empty() ? highs : kept.back().highs;
      if (!std::ranges::binary_search(chosen, sample.instant.number)) {
        previous = higher(previous, sample.highs);
        continue;
      }
      sample.highs = higher(sample.highs, std::exchange(highs, {}));
      sample.changed.assign(changed.begin(), changed.end());
      sample.dead = std::exchange(dead, {});
      changes_ += std::exchange(changed, {}).size() + sample.dead.size();
      kept.push_back(std::move(sample));
    }
    timeline_.samples = std::move(kept);
  }

  void keep_within(size_t budget) {
    constexpr size_t kFewest = 8;
    constexpr uint64_t kWidest = uint64_t{1} << 62;
    while (changes_ > budget && timeline_.samples.size() > kFewest && change_width_ < kWidest) {
      change_width_ += change_width_ / 2 + 1;
      time_width_ = std::min(time_width_ + time_width_ / 2 + 1, kWidest);
      if (change_width_ > timeline_.samples.back().instant.number) {
        for (TimelinePoint& sample : timeline_.samples) {
          sample.instant.is_pinned = false;
        }
      }
      thin();
    }
  }

  struct Tally {
    Amount now;
    Amount sampled;
    bool is_listed = false;
  };

  const DeviceReport& device_;
  const LifetimeAttributor attribute_;
  Timeline timeline_;
  GroupTable groups_;
  size_t budget_;
  uint64_t change_width_;
  uint64_t time_width_;
  std::vector<Category> categories_;  // by the id of the lifetime
  std::vector<Tally> tallies_;        // by group
  std::vector<uint32_t> touched_;
  DeadChanges dead_freed_;  // since the last sample
  uint64_t sequence_ = 0;   // of the last birth
  size_t changes_ = 0;
};

}  // namespace

Timeline timeline_of(const DeviceReport& device, size_t shares) {
  return TimelineBuilder(device, shares).write();
}

}  // namespace vramtap::tools
