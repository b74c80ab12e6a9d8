// Whether a run fits a card, and at which batch size. It points into the reports.
#pragma once

#include "tools/report/report.h"

namespace vramtap::tools {

struct Target {
  enum class Source : uint8_t { kGiven, kCardSize, kNamedCard, kRecordedCard };
  Source source;
  uint64_t free;
  uint64_t card = 0;

  // A job never gets all of the size that a card is sold as: 3% less, or 1 GiB at most.
  static Target card_of(uint64_t size) {
    return {Source::kCardSize, size - std::min(size / 100 * 3, uint64_t{1} << 30), size};
  }
};

struct Prediction {
  std::optional<uint64_t> batch;
  uint64_t allocated;  // on the device that needs most
  Required required;
};

struct Fit {
  const Report* report;  // of several runs, the one with the largest batch
  std::optional<Target> target;
  // On the card that needs most. Processes that are on it at one time are added together.
  std::optional<Required> required;
  bool is_shared = false;
  std::optional<bool> fits;
  // An allocator setting under which a run that does not fit would, or might.
  struct SavingSetting {
    std::string settings;
    Required required;
    bool is_certain;  // otherwise the run did not get to its end, or its need has only bounds
  };
  std::optional<SavingSetting> saving_setting;
  std::string refusal;                                      // why there is no answer
  std::optional<std::pair<RemedyKind, Obstacle>> obstacle;  // or which remedy does not apply

  const DeviceReport* neediest = nullptr;  // of those whose remedies can be predicted
  Ranking remedies;                        // of that one
  Remedies with;                           // that `prediction` is for

  std::vector<uint64_t> batches;  // of the runs
  std::optional<uint64_t> largest;
  std::optional<Prediction> prediction;
  double scaling_error = 0;
  // How to train with a batch that is larger than the largest.
  struct Accumulation {
    uint64_t effective_batch;
    uint64_t parts;
    PredictedNeed need;
  };
  std::optional<Accumulation> accumulation;

  [[nodiscard]] bool is_judged() const {
    return refusal.empty() && !obstacle && report->is_all_there() && (fits || !target);
  }
};

using NeedOf = std::function<Required(const DeviceReport&)>;

// For each device: itself, and then those of other processes that were on its card when it started.
std::vector<Devices> users_of_cards(const Devices& devices);

// Each process keeps its cache to itself, so the needs on one card add up.
Required sum_of_needs(const Devices& users, const NeedOf& need_of);

// The report, or that of the largest batch, must have been built with ReplayDepth::kFit.
Fit fit_run(const Report& report, std::optional<Target> target);

// The same, had the job used these remedies.
Fit fit_with(const Report& report, std::optional<Target> target, const Remedies& remedies);

// With neither `target` nor `batch`, the target is the card that the runs were made on.
Fit fit_batches(const std::map<uint64_t, Report>& reports, std::optional<Target> target,
                std::optional<uint64_t> batch, const OnTrial& on_trial);

}  // namespace vramtap::tools
