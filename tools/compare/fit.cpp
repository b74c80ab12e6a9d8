#include "tools/compare/fit.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/compare/diff.h"
#include "tools/predict/changes/batch_size.h"

namespace vramtap::tools {
namespace {

constexpr uint64_t kLargestBatch = uint64_t{1} << 30;

// True if `other` was on the same card when `device` started.
bool shares_card(const DeviceReport& device, const DeviceReport& other) {
  const uint64_t since = device.process().start_unix_us() - other.process().start_unix_us();
  return other.card_key() == device.card_key() && other.process().pid() != device.process().pid() &&
         since < other.trace.summary.time();
}

// For each device, the need of its card, and whether that is shared.
std::vector<std::pair<Required, bool>> needs_of_cards(const Devices& devices,
                                                      const NeedOf& need_of) {
  std::vector<std::pair<Required, bool>> cards;
  for (const Devices& users : users_of_cards(devices)) {
    cards.emplace_back(sum_of_needs(users, need_of), users.size() > 1);
  }
  return cards;
}

void judge_cards(const Devices& devices, const NeedOf& need_of, Fit& fit) {
  bool all_fit = true;
  bool one_fails = false;
  uint64_t lowest = 0;
  fit.required.reset();
  for (const auto& [required, is_shared] : needs_of_cards(devices, need_of)) {
    if (!fit.required || required.enough() > fit.required->enough()) {
      fit.required = required;
      fit.is_shared = is_shared;
    }
    const std::optional<bool> fits = fit.target ? required.fits_in(fit.target->free) : std::nullopt;
    all_fit &= fits == true;
    one_fails |= fits == false;
    lowest = std::max(lowest, required.lowest());
  }
  // The highest upper bound may be of a card that was not replayed, and the lower one of another.
  if (fit.required && std::ranges::any_of(devices, [](const DeviceReport* device) {
        return device->catalog().is_trimmed();
      })) {
    fit.required->least = std::max(fit.required->least, lowest);
  }
  const bool has_gap = std::ranges::any_of(
      devices, [](const DeviceReport* device) { return device->trace.has_gap(); });
  fit.fits = one_fails && !has_gap                   ? std::optional(false)
             : all_fit && fit.report->is_all_there() ? std::optional(true)
                                                     : std::nullopt;
}

// The first allocator setting with which no card is too small.
std::optional<Fit::SavingSetting> find_saving_setting(const Devices& devices, const Fit& fit) {
  const auto neediest = std::ranges::max_element(
      devices, {}, [](const DeviceReport* device) { return device->need.required.least; });
  std::vector<SettingsWhatIf> candidates = (*neediest)->need.what_ifs;
  std::ranges::stable_sort(candidates, {}, &SettingsWhatIf::bytes_for_ranking);
  for (const SettingsWhatIf& candidate : candidates) {
    const auto need_with_it = [&](const DeviceReport& device) {
      const auto& what_ifs = device.need.what_ifs;
      if (what_ifs.empty() && device.catalog().is_trimmed()) {  // no setting was tried on it
        return Required{.least = device.need.least_with_any_setting};
      }
      const auto same = std::ranges::find(what_ifs, candidate.settings, &SettingsWhatIf::settings);
      return same != what_ifs.end() ? same->required : device.need.required;
    };
    Fit other = fit;
    judge_cards(devices, need_with_it, other);
    if (other.fits != false && other.required && fit.target &&
        !(*neediest)->need.required.fails_later_with(candidate.required, fit.target->free)) {
      return Fit::SavingSetting{candidate.settings, *other.required, other.fits == true};
    }
  }
  return std::nullopt;
}

void require_whole_run(uint64_t batch, const Report& report) {
  const auto refuse = [&](const char* reason) {
    throw CannotScale(fmt::format("The run at {} {}", batch, reason));
  };
  const Devices devices = devices_of(report);
  if (!report.is_all_there() || devices.empty()) {
    refuse("is incomplete, or allocated nothing; vramtap report says more. Trace it again.");
  }
  for (const DeviceReport* device : devices) {
    if (device->need.has(Caveat::kRanOut)) {
      refuse("ran out of memory. Use a smaller size, or trace it with --spill.");
    } else if (!device->need.required.most) {
      refuse("did not end well, so its peak may be missing. Trace one that does.");
    } else if (device->allocated_is_upper_bound()) {
      refuse("has a pool whose allocations are not seen, so they cannot be scaled.");
    } else if (device->need.audit && !device->need.is_replayed) {
      refuse("does not replay as it was recorded; vramtap fit on it alone says more.");
    }
  }
}

class RunScaler {
 public:
  RunScaler(const std::map<uint64_t, Report>& reports, const OnTrial& on_trial)
      : devices_(devices_of(reports.rbegin()->second)), on_trial_(on_trial) {
    std::map<const DeviceReport*, std::vector<SizedRun>> samples;
    for (const auto& [batch, report] : reports) {
      require_whole_run(batch, report);
      const Pairing pairing = pair_up(reports.rbegin()->second, report);
      if (!pairing.only_first.empty() || !pairing.only_second.empty()) {
        throw CannotScale(
            fmt::format("The runs at {} and {} do not have the same processes and devices. Pick "
                        "one with --rank or --device.",
                        batch, reports.rbegin()->first));
      }
      for (const auto& [base, partner] : pairing.pairs) {
        samples[base].push_back({batch, *partner});
      }
    }
    for (const DeviceReport* device : devices_) {
      scalers_.emplace_back(samples[device]);
    }
    if (std::ranges::none_of(scalers_, &BatchScaler::grows)) {
      throw CannotScale(
          "No allocation grows from one run to the next. Check that the batch size reached the "
          "program.");
    }
  }

  [[nodiscard]] double error() const {
    return std::ranges::max(scalers_, {}, &BatchScaler::error).error();
  }

  void predict(uint64_t batch, Fit& fit) const {
    std::map<const DeviceReport*, Required> needs;
    uint64_t allocated = 0;
    for (size_t index = 0; index < devices_.size(); ++index) {
      const ReplayLog log = scalers_[index].log_at(batch);
      Need known = devices_[index]->need;
      known.required.least = 0;
      auto [required, found] =
          required_by(log, log.settings, known, {kMostEventsPlayed / 8, on_trial_});
      // There is no telling what a pool with no model would cache at another size.
      if (known.has(Caveat::kUnmodelledPool)) {
        required.most.reset();
      }
      needs[devices_[index]] = required;
      allocated = std::max(allocated, found.uncapped.allocated_peak);
    }
    judge_cards(devices_, [&](const DeviceReport& one) { return needs[&one]; }, fit);
    fit.prediction = {batch, allocated, fit.required.value_or(Required{})};
  }

  // Nothing if none fits.
  [[nodiscard]] std::optional<uint64_t> largest_in(uint64_t free) const {
    uint64_t fitting = 0;
    uint64_t failing = 1;
    for (; failing <= kLargestBatch && fits(failing, free); failing *= 2) {
      fitting = failing;
    }
    while (failing - fitting > 1 && fitting < kLargestBatch) {
      const uint64_t middle = fitting + (failing - fitting) / 2;
      (fits(middle, free) ? fitting : failing) = middle;
    }
    return fitting != 0 ? std::optional(fitting) : std::nullopt;
  }

 private:
  [[nodiscard]] bool fits(uint64_t batch, uint64_t free) const {
    std::map<const DeviceReport*, Required> needs;
    const NeedOf need_of = [&](const DeviceReport& device) { return needs[&device]; };
    const bool is_shared = std::ranges::any_of(needs_of_cards(devices_, need_of),
                                               [](const auto& card) { return card.second; });
    for (size_t index = 0; index < devices_.size(); ++index) {
      const ReplayLog log = scalers_[index].log_at(batch);
      if (!try_cap(log, log.settings, CapScope::kDevice, free).fits) {
        return false;
      }
      Required required{.lacks_overhead = devices_[index]->need.required.lacks_overhead,
                        .margin = devices_[index]->need.required.margin};
      required.most = 0;
      const uint64_t enough = is_shared ? 0 : free - std::min(free, required.enough());
      SearchBudget budget{kMostEventsPlayed / 8, on_trial_};
      required.most = find_least_cap(log, log.settings, CapScope::kDevice, budget, enough).bytes();
      needs[devices_[index]] = required;
    }
    return std::ranges::all_of(needs_of_cards(devices_, need_of),
                               [&](const auto& card) { return card.first.enough() <= free; });
  }

  Devices devices_;
  std::vector<BatchScaler> scalers_;
  const OnTrial& on_trial_;
};

// The fewest equal parts of `effective` that likely fit, now that the gradients stay.
std::optional<Fit::Accumulation> find_accumulation(const Fit& fit, uint64_t effective,
                                                   uint64_t free) {
  const uint64_t traced = fit.batches.back();
  // The runs' numbers may be of something else, such as a sequence length.
  if (fit.neediest == nullptr || fit.is_shared ||
      fit.neediest->predictor->workload().facts->batch_size != traced) {
    return std::nullopt;
  }
  const Predictor& predictor = *fit.neediest->predictor;
  constexpr uint64_t kMostParts = 4096;
  for (uint64_t parts = 2; parts <= std::min(effective, kMostParts); ++parts) {
    if (const uint64_t part = effective / parts; effective % parts == 0 && part <= fit.largest) {
      Workload workload = predictor.workload();
      accumulate_share(workload, static_cast<double>(part) / static_cast<double>(traced));
      if (const PredictedNeed need = predictor.need_of(workload); need.likely_most <= free) {
        return Fit::Accumulation{effective, parts, need};
      }
    }
  }
  return std::nullopt;
}

// What is left for one device, beside the processes that share its card.
uint64_t room_for(const DeviceReport& device, const Fit& fit) {
  uint64_t room = fit.target ? fit.target->free : device.remedies.room;
  for (const DeviceReport* other : fit.target ? devices_of(*fit.report) : Devices()) {
    room -= shares_card(device, *other) ? std::min(room, other->need.required.enough()) : 0;
  }
  return room;
}

Fit judge_run(const Report& report, std::optional<Target> target) {
  Fit fit{.report = &report, .target = target};
  const Devices devices = devices_of(report);
  if (std::ranges::any_of(devices, [](const DeviceReport* one) {
        return one->allocated_peak() != 0 || one->verdict;
      })) {
    judge_cards(devices, [](const DeviceReport& device) { return device.need.required; }, fit);
    fit.saving_setting = fit.fits == false ? find_saving_setting(devices, fit) : std::nullopt;
  } else {
    fit.refusal = "No GPU memory was allocated. Check that the job does its work on the GPU.";
  }
  for (const DeviceReport* device : devices) {
    if (device->predictor && (fit.neediest == nullptr || device->need.required.bytes() >
                                                             fit.neediest->need.required.bytes())) {
      fit.neediest = device;
    }
  }
  return fit;
}

}  // namespace

std::vector<Devices> users_of_cards(const Devices& devices) {
  std::map<DeviceReport::CardKey, Devices> by_card;
  for (const DeviceReport* device : devices) {
    by_card[device->card_key()].push_back(device);
  }
  std::vector<Devices> cards;
  for (const DeviceReport* device : devices) {
    Devices& users = cards.emplace_back(Devices{device});
    std::ranges::copy_if(by_card[device->card_key()], std::back_inserter(users),
                         [&](const DeviceReport* other) { return shares_card(*device, *other); });
  }
  return cards;
}

Required sum_of_needs(const Devices& users, const NeedOf& need_of) {
  Required sum = need_of(*users.front());
  for (const DeviceReport* other : std::span(users).subspan(1)) {
    const Required one = need_of(*other);
    if (sum.completed || one.completed) {
      sum.completed = sum.bytes() + one.bytes();
    }
    sum.least += one.least;
    sum.most = sum.most && one.most ? std::optional(*sum.most + *one.most) : std::nullopt;
    sum.lacks_overhead |= one.lacks_overhead;
    if (one.margin) {
      sum.margin = sum.margin.value_or(Margin{}) += *one.margin;
    }
  }
  return sum;
}

Fit fit_run(const Report& report, std::optional<Target> target) {
  Fit fit = judge_run(report, target);
  if (fit.neediest != nullptr) {
    const uint64_t room = room_for(*fit.neediest, fit);
    const bool is_needed =
        target ? fit.neediest->need.required.bytes() > room : fit.neediest->remedies.is_needed;
    fit.remedies = rank_remedies(*fit.neediest->predictor, room, is_needed, kMostEventsPlayed);
  }
  return fit;
}

Fit fit_with(const Report& report, std::optional<Target> target, const Remedies& remedies) {
  Fit fit = judge_run(report, target);
  fit.fits.reset();
  fit.saving_setting.reset();
  if (fit.neediest == nullptr) {
    fit.refusal =
        !fit.refusal.empty() ? fit.refusal
        : report.processes.front().trace.is_snapshot()
            ? "Remedies need shapes and modules, which a snapshot lacks. Trace the job with "
              "vramtap run; with --dry that takes no GPU."
            : "Remedies cannot be predicted for this run. They need a PyTorch job that does not "
              "leak, uses no CUDA graphs or other pools, and replays as it was recorded. If it ran "
              "out before enough of a step was seen, trace it with --spill or --dry.";
    return fit;
  }
  const Predictor& main = *fit.neediest->predictor;
  for (const Remedy& remedy : remedies) {
    if (main.obstacle(remedy.kind) != Obstacle::kNone) {
      fit.obstacle = {remedy.kind, main.obstacle(remedy.kind)};
      return fit;
    }
  }
  fit.with = with_amounts(main, remedies, room_for(*fit.neediest, fit));
  for (Remedy& remedy : fit.with) {
    // An N past what there is means all of it.
    if (remedy.kind == RemedyKind::kCheckpointing &&
        remedy.amount >= main.workload().model().layers().size()) {
      remedy.amount = 0;
    } else if (remedy.kind == RemedyKind::kAccumulate) {
      remedy.amount = std::min(remedy.amount, main.workload().facts->batch_size);
    }
  }
  std::map<const DeviceReport*, Required> needs;
  uint64_t allocated = 0;
  for (const DeviceReport* device : devices_of(report)) {
    PredictedNeed need{device->allocated_peak(), device->need.required};
    if (const Predictor* predictor = device->predictor.get()) {
      Remedies own = fit.with;
      std::erase_if(
          own, [&](const Remedy& one) { return predictor->obstacle(one.kind) != Obstacle::kNone; });
      need = predictor->need_of(predictor->changed_by(own));
    }
    needs[device] = need.required;
    allocated = std::max(allocated, need.allocated);
  }
  judge_cards(devices_of(report), [&](const DeviceReport& one) { return needs[&one]; }, fit);
  fit.prediction = {std::nullopt, allocated, fit.required.value_or(Required{})};
  return fit;
}

Fit fit_batches(const std::map<uint64_t, Report>& reports, std::optional<Target> target,
                std::optional<uint64_t> batch, const OnTrial& on_trial) {
  Fit fit = judge_run(reports.rbegin()->second, target);
  for (const auto& [size, report] : reports) {
    fit.batches.push_back(size);
  }
  fit.fits.reset();
  fit.saving_setting.reset();
  try {
    const RunScaler scaler(reports, on_trial);
    fit.scaling_error = scaler.error();
    if (!target && !batch) {
      const uint64_t total = devices_of(*fit.report).front()->card().total();
      if (total == 0) {
        throw CannotScale(
            "The size of the card that it ran on is unknown. Give --gpu, --free or --batch.");
      }
      fit.target = {Target::Source::kRecordedCard, total, total};
    }
    fit.largest = fit.target ? scaler.largest_in(fit.target->free) : std::nullopt;
    scaler.predict(batch.value_or(fit.largest.value_or(1)), fit);
    if (const uint64_t effective = batch.value_or(fit.batches.back());
        fit.target && fit.largest && *fit.largest < effective) {
      fit.accumulation = find_accumulation(fit, effective, fit.target->free);
    }
  } catch (const CannotScale& mismatch) {
    fit.refusal = mismatch.what();
  }
  return fit;
}

}  // namespace vramtap::tools
