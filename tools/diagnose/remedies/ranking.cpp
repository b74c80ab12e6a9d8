#include "tools/diagnose/remedies/ranking.h"

#include <bit>
#include <numeric>

#include "tools/predict/workload/estimate.h"

namespace vramtap::tools {
namespace {

bool lacks_amount(const Remedy& remedy) {
  return remedy.amount == 0 &&
         (remedy.kind == RemedyKind::kAccumulate || remedy.kind == RemedyKind::kShard);
}

bool has_kind(const Remedies& remedies, RemedyKind kind) {
  return std::ranges::count(remedies, kind, &Remedy::kind) != 0;
}

class PlanSearch {
 public:
  PlanSearch(const Predictor& predictor, uint64_t room, uint64_t most_work)
      : predictor_(predictor), room_(room), most_work_(most_work) {}

  Plan plan_for(const Remedies& remedies) {
    const auto known = needs_.find(remedies);
    const PredictedNeed& need =
        known != needs_.end() ? known->second : replay(remedies, change(remedies));
    return {remedies, need, fitting_of(need), predictor_.effect(remedies)};
  }

  // Each N starts at its largest. If even that does not fit, it gets a usual one.
  Remedies choose_amounts(Remedies remedies) {
    const Remedies given = remedies;
    for (Remedy& remedy : remedies) {
      remedy.amount = lacks_amount(remedy) ? amounts_for(remedy.kind).back() : remedy.amount;
    }
    const Fitting best = fitting(remedies);
    // GPUs cost more than parts, so they are lowered first.
    for (size_t index = remedies.size(); index-- > 0;) {
      if (!lacks_amount(given[index])) {
        continue;
      }
      constexpr uint64_t kGpusInNode = 8;
      remedies[index].amount =
          best != Fitting::kNot
              ? least_amount(remedies, index, amounts_for(remedies[index].kind), best)
          : remedies[index].kind == RemedyKind::kShard ? kGpusInNode
                                                       : remedies[index].amount;
    }
    return remedies;
  }

  std::optional<Plan::FewestLayers> fewest_layers() {
    std::vector<uint64_t> counts(predictor_.workload().model().layers().size());
    std::iota(counts.begin(), counts.end(), 1);
    const uint64_t count =
        least_amount({{RemedyKind::kCheckpointing}}, 0, counts, Fitting::kLikely);
    return count < counts.size()
               ? std::optional(Plan::FewestLayers{
                     count, plan_for({{RemedyKind::kCheckpointing, count}}).need.required})
               : std::nullopt;
  }

  // Adds the combinations of the fewest of `choices` that fit, each with all of `always`. Each must
  // fit better than any plan that it contains.
  void add_smallest_combinations(const Remedies& choices, const Remedies& always,
                                 std::vector<Plan>& plans) {
    const auto combine = [&](uint32_t mask) {
      Remedies remedies = always;
      for (size_t index = 0; index < choices.size(); ++index) {
        if ((mask >> index & 1) != 0) {
          remedies.push_back(choices[index]);
        }
      }
      std::ranges::sort(remedies);
      return remedies;
    };
    const uint32_t all = (1U << choices.size()) - 1;
    bool is_done = false;
    for (int size = always.empty() ? 2 : 1; size <= std::popcount(all) && !is_done; ++size) {
      for (uint32_t mask = 1; mask <= all && work_ < most_work_; ++mask) {
        const Remedies remedies = combine(mask);
        const Fitting known =
            std::popcount(mask) == size ? best_within(remedies, plans) : Fitting::kLikely;
        const bool has_both_bf16 =
            has_kind(remedies, RemedyKind::kBf16) && has_kind(remedies, RemedyKind::kBf16Weights);
        if (known == Fitting::kLikely || has_both_bf16) {
          continue;
        }
        if (const Remedies chosen = choose_amounts(remedies); fitting(chosen) < known) {
          is_done |= plans.emplace_back(plan_for(chosen)).fits == Fitting::kLikely;
        }
      }
    }
  }

  // Most combinations are ruled out by their requests alone, with no replay.
  Fitting fitting(const Remedies& remedies) {
    if (const auto known = needs_.find(remedies); known != needs_.end()) {
      return fitting_of(known->second);
    }
    if (too_large_.contains(remedies)) {
      return Fitting::kNot;
    }
    const Workload changed = change(remedies);
    if (requested_peak(changed) + changed.outside > room_) {
      too_large_.insert(remedies);
      return Fitting::kNot;
    }
    return fitting_of(replay(remedies, changed));
  }

 private:
  // Of the plans that have no remedy besides these.
  static Fitting best_within(const Remedies& remedies, const std::vector<Plan>& plans) {
    const auto is_among_them = [&](const Remedy& one) { return has_kind(remedies, one.kind); };
    Fitting best = Fitting::kNot;
    for (const Plan& plan : plans) {
      best = std::ranges::all_of(plan.remedies, is_among_them) ? std::min(best, plan.fits) : best;
    }
    return best;
  }

  // Parts are equal, so that the effective batch stays as it is.
  [[nodiscard]] std::vector<uint64_t> amounts_for(RemedyKind kind) const {
    constexpr uint64_t kMost = 1024;
    const uint64_t batch = predictor_.workload().facts->batch_size;
    std::vector<uint64_t> amounts;
    for (uint64_t amount = 2; amount <= kMost; ++amount) {
      if (kind == RemedyKind::kShard || batch % amount == 0) {
        amounts.push_back(amount);
      }
    }
    return amounts.empty() ? std::vector{batch} : amounts;
  }

  // The last of `amounts` is taken to fit.
  uint64_t least_amount(Remedies remedies, size_t index, const std::vector<uint64_t>& amounts,
                        Fitting wanted) {
    return *std::partition_point(amounts.begin(), amounts.end() - 1, [&](uint64_t amount) {
      remedies[index].amount = amount;
      return fitting(remedies) > wanted;
    });
  }

  Workload change(const Remedies& remedies) {
    constexpr uint64_t kEventsForEachBlock = 4;  // what an edit costs, against playing an event
    work_ += kEventsForEachBlock * predictor_.workload().blocks.size() * remedies.size();
    return predictor_.changed_by(remedies);
  }

  const PredictedNeed& replay(const Remedies& remedies, const Workload& changed) {
    return needs_[remedies] = predictor_.need_of(changed, &work_);
  }

  [[nodiscard]] Fitting fitting_of(const PredictedNeed& need) const {
    return need.likely_most <= room_        ? Fitting::kLikely
           : need.required.bytes() <= room_ ? Fitting::kNarrowly
                                            : Fitting::kNot;
  }

  const Predictor& predictor_;
  uint64_t room_;
  uint64_t most_work_;
  uint64_t work_ = 0;
  std::map<Remedies, PredictedNeed> needs_;
  std::set<Remedies> too_large_;
};

void sort_plans(Ranking& ranking) {
  std::ranges::stable_sort(ranking.plans, {}, [&](const Plan& plan) {
    const bool is_cure = ranking.is_needed && plan.fits != Fitting::kNot;
    int cost = 0;
    for (const Remedy& remedy : plan.remedies) {
      cost += remedy.row().cost;
    }
    const uint64_t need = plan.need.required.bytes();
    const bool is_notable = !ranking.is_needed && plan.saves_much;
    return is_cure      ? std::tuple(0, plan.effect, plan.fits, plan.remedies.size(),
                                     static_cast<uint64_t>(cost))
           : is_notable ? std::tuple(0, plan.effect, Fitting::kNot, size_t{0}, need)
                        : std::tuple(1, Effect::kSameResults, Fitting::kNot, size_t{0}, need);
  });
}

}  // namespace

Remedies with_amounts(const Predictor& predictor, Remedies remedies, uint64_t room) {
  return std::ranges::any_of(remedies, lacks_amount)
             ? PlanSearch(predictor, room, 0).choose_amounts(std::move(remedies))
             : remedies;
}

Ranking rank_remedies(const Predictor& predictor, uint64_t room, bool is_needed,
                      uint64_t most_work) {
  Ranking ranking{room, is_needed};
  // With no room to fit, each N is the least there is.
  PlanSearch search(predictor, is_needed ? room : kUnlimited, most_work);
  const uint64_t plain = predictor.plain().required.bytes();
  Remedies same_results;
  Remedies on_one_gpu;
  for (const RemedyRow& row : kRemedies) {
    if (!predictor.is_offered(row.kind)) {
      continue;
    }
    Plan plan = search.plan_for(search.choose_amounts({{row.kind}}));
    if (plan.effect != Effect::kMoreGpus) {
      on_one_gpu.push_back({row.kind});
    }
    if (plan.effect == Effect::kSameResults) {
      same_results.push_back({row.kind});
    }
    if (is_needed && row.kind == RemedyKind::kCheckpointing &&
        predictor.workload().facts->models.size() == 1 && plan.fits == Fitting::kLikely) {
      plan.fewest_layers = search.fewest_layers();
    }
    plan.saves_much = plan.need.required.bytes() + threshold::kNotableSaving.of(plain) <= plain;
    if (plan.need.required.bytes() + threshold::kRemedySaving.of(plain) <= plain) {
      ranking.plans.push_back(std::move(plan));
    }
  }
  const auto has_likely = [&](Effect effect) {
    return std::ranges::any_of(ranking.plans, [&](const Plan& plan) {
      return plan.fits == Fitting::kLikely && plan.effect == effect;
    });
  };
  if (is_needed) {
    search.add_smallest_combinations(same_results, {}, ranking.plans);
    if (!has_likely(Effect::kSameResults) && !has_likely(Effect::kMoreGpus) &&
        predictor.obstacle(RemedyKind::kShard) == Obstacle::kNone) {
      search.add_smallest_combinations(same_results, {{RemedyKind::kShard}}, ranking.plans);
    }
    if (!has_likely(Effect::kSameResults) && !has_likely(Effect::kOtherResults)) {
      search.add_smallest_combinations(on_one_gpu, {}, ranking.plans);
    }
  }
  sort_plans(ranking);
  return ranking;
}

}  // namespace vramtap::tools
