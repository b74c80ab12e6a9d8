#include <unordered_set>

#include "tools/load/lifetime_reader.h"
#include "tools/predict/workload/reader.h"

namespace vramtap::tools {
namespace {

class LifetimeChooser {
 public:
  explicit LifetimeChooser(const ProcessDevice& device)
      : last_pass_(device.trace.summary.phase() / 2), oom_(device.final_oom()) {}

  void on_birth(const Lifetime& life) {
    // Where no backward pass divides a run, a stretch of this many blocks stands for a pass.
    constexpr size_t kLongestPass = size_t{1} << 17;
    constexpr size_t kLongestWithoutBackward = size_t{1} << 14;
    if (!is_wanted(life, life.birth)) {
      return;
    }
    if (life.birth.phase / 2 != pass_ ||
        born_.size() ==
            (last_pass_ != 0 || oom_ != nullptr ? kLongestPass : kLongestWithoutBackward)) {
      end_pass();
      is_cut_ = is_restarting_;
      pass_ = life.birth.phase / 2;
    }
    all_[life.id] = {life};
    born_.push_back(life.id);
    allocated_ += life.size;
    deaths_in_a_row_ = 0;
    if (is_cut_) {
      return;
    }
    if ((life.size >= kMiB && stacks_.insert(life.birth.stack).second) ||
        allocated_ > highest_ + highest_ / 100) {
      highest_ = std::max(highest_, allocated_);
      passes_to_keep_ = 2;
    }
  }

  // Also for a survivor: only at its end does a lifetime have its retainer and its last use.
  void on_end(const Lifetime& life) {
    const auto found = all_.find(life.id);
    if (found == all_.end()) {
      return;
    }
    ChosenLifetime& chosen = found->second;
    chosen.life = life;
    if (!life.death || !is_wanted(life, *life.death)) {
      chosen.life.death.reset();
      return;
    }
    chosen.death = static_cast<Position>(life.death->sequence) + 1 - 1 / (++deaths_in_a_row_ + 1);
    allocated_ -= life.size;
    if (life.id > kept_up_to_) {
      died_.push_back(life.id);
    }
  }

  // The passes on either side of the events that are left out are not whole.
  void restart(LifetimeReader& reader) {
    is_cut_ = is_restarting_ = true;
    passes_to_keep_ = 0;
    reader.play_next();
    end_pass();
    pass_ = reader.ledger().phase() / 2;
    is_restarting_ = false;
  }

  [[nodiscard]] uint64_t highest() const { return highest_; }
  [[nodiscard]] size_t size() const { return all_.size(); }

  std::vector<ChosenLifetime> finish() {
    passes_to_keep_ += oom_ != nullptr ? 1 : 0;
    end_pass();
    std::vector<ChosenLifetime> chosen;
    for (const auto& [id, one] : all_) {
      if (id <= kept_up_to_) {
        chosen.push_back(one);
      }
    }
    std::ranges::sort(chosen, {}, [](const ChosenLifetime& one) { return one.life.id; });
    return chosen;
  }

 private:
  [[nodiscard]] bool is_wanted(const Lifetime& life, const Moment& moment) const {
    return life.source == Lifetime::Source::kPool &&
           static_cast<PoolId>(life.pool) == kModelledPool &&
           (oom_ == nullptr || moment.time <= oom_->facts->time());
  }

  // The pass before an OOM shows how the one that died would have gone on.
  void end_pass() {
    if (passes_to_keep_ != 0 ||
        (oom_ != nullptr && last_pass_ != 0 && pass_ + 2 >= last_pass_ && !is_cut_)) {
      kept_up_to_ = born_.empty() ? kept_up_to_ : born_.back();
    } else {
      std::ranges::for_each(born_, [&](uint64_t id) { all_[id].is_carried_over = true; });
      std::ranges::for_each(died_, [&](uint64_t id) { all_.erase(id); });
    }
    passes_to_keep_ = std::max(passes_to_keep_ - 1, 0);
    born_.clear();
    died_.clear();
  }

  uint32_t last_pass_;
  const Failure* oom_;
  std::unordered_map<uint64_t, ChosenLifetime> all_;
  std::unordered_set<uint32_t> stacks_;
  uint64_t kept_up_to_ = 0;  // the last id of the last pass that was kept
  uint64_t allocated_ = 0;
  uint64_t highest_ = 0;
  double deaths_in_a_row_ = 0;
  int passes_to_keep_ = 1;
  bool is_restarting_ = false;
  bool is_cut_ = false;  // this pass
  // Of this pass.
  uint32_t pass_ = 0;
  std::vector<uint64_t> born_;
  std::vector<uint64_t> died_;  // those that no kept pass has seen
};

}  // namespace

std::vector<ChosenLifetime> choose_lifetimes(const ProcessDevice& device, const Excerpt& excerpt,
                                             size_t most) {
  LifetimeChooser chooser(device);
  const auto on_end = std::bind_front(&LifetimeChooser::on_end, &chooser);
  LifetimeReader reader(device.trace, device.figures,
                        {.on_birth = std::bind_front(&LifetimeChooser::on_birth, &chooser),
                         .on_death = on_end,
                         .on_survivor = on_end});
  reader.read_only(excerpt);
  while (const Event* event = reader.peek()) {
    if (event->kind == Kind::kRestart) {
      chooser.restart(reader);
    } else {
      reader.play_next();
    }
    if (chooser.size() > most) {
      return {};
    }
  }
  reader.play_all();
  // The steps that decide the need may be among those that are left out.
  const uint64_t peak = modelled_pool(device.figures)->allocated().peak();
  if (!excerpt.empty() && chooser.highest() < peak - peak / 20) {
    return {};
  }
  return chooser.finish();
}

}  // namespace vramtap::tools
