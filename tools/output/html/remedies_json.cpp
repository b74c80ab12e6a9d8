// The page runs no model, so it gets the outcome of each set of ticks.
#include "tools/output/html/parts.h"
#include "tools/output/text/remedies.h"
#include "tools/predict/workload/estimate.h"

namespace vramtap::tools {
namespace {

// Those of the best plans. Each more doubles the work.
Remedies choices_for(const DeviceReport& device, size_t shares) {
  constexpr size_t kMostChoices = 7;
  constexpr size_t kMostBlocksReplayed = 1'000'000;
  const size_t blocks = device.predictor->workload().blocks.size() * shares;
  Remedies choices;
  for (const Plan& plan : device.remedies.plans) {
    for (const Remedy& remedy : plan.remedies) {
      if (std::ranges::count(choices, remedy.kind, &Remedy::kind) == 0 &&
          choices.size() < kMostChoices &&
          (choices.empty() || blocks << (choices.size() + 1) <= kMostBlocksReplayed)) {
        choices.push_back(remedy);
      }
    }
  }
  return choices;
}

Json outcome_json(const Remedies& remedies, const DeviceReport& device) {
  constexpr size_t kPoints = 240;
  const Workload changed = device.predictor->changed_by(remedies);
  const Required required = device.predictor->need_of(changed).required;
  return {{"name", remedies_name(remedies)},
          {"required", required.bytes()},
          {"fits", optional_json(required.fits_in(device.remedies.room))},
          {"levels", list(requested_levels(changed, kPoints),
                          [&](uint64_t bytes) { return (bytes + changed.outside) / kMiB; })}};
}

}  // namespace

Json remedies_section_json(const DeviceReport& device, size_t shares) {
  if (device.remedies.plans.empty()) {
    return {};
  }
  const Remedies choices = choices_for(device, shares);
  Json outcomes = Json::array();
  for (size_t ticks = 0; ticks < size_t{1} << choices.size(); ++ticks) {
    Remedies ticked;
    for (size_t index = 0; index < choices.size(); ++index) {
      if ((ticks >> index & 1) != 0) {
        ticked.push_back(choices[index]);
      }
    }
    std::ranges::sort(ticked);
    outcomes.push_back(outcome_json(ticked, device));
  }
  size_t best = 0;
  for (size_t index = 0; index < choices.size() && device.remedies.has_cure(); ++index) {
    best |= std::ranges::count(device.remedies.plans.front().remedies, choices[index]) << index;
  }
  return {{"room", device.remedies.room},
          {"notes", whole_need_sentences(device)},
          {"choices", list(choices, [&](const Remedy& one) { return remedy_json(one, device); })},
          {"best", best},
          {"outcomes", outcomes}};
}

}  // namespace vramtap::tools
