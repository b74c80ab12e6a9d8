// The words for remedies (remedies.cpp), and the lines to paste (how.cpp).
#pragma once

#include "tools/compare/fit.h"
#include "tools/output/text/explanation.h"

namespace vramtap::tools {

struct How {
  std::string line;   // to paste; empty if it takes more than a line
  std::string where;  // a sentence, or empty
};
// The device must have a predictor, here and below.
How how_to(const Remedy& remedy, const DeviceReport& device);
// The lines of all of them, or the sentences of those that have none.
std::string how_text(const Remedies& remedies, const DeviceReport& device);

// As --with takes them: "checkpointing,accumulate=4".
std::string remedies_name(const Remedies& remedies);
// "checkpoint model.layers.*"
std::string remedy_label(const Remedy& remedy, const DeviceReport& device);
// What it costs in speed or in numerics: a sentence.
std::string cost_text(const Remedy& remedy, const DeviceReport& device);
// "model.layers.0 to model.layers.8"
std::string first_layers_text(uint64_t count, const DeviceReport& device);
std::string obstacle_text(RemedyKind kind, Obstacle obstacle);
// Why fit has no answer. Empty if it has one.
std::string refusal_text(const Fit& fit);

// What was taken for granted to complete the step in which the job died. Empty if it did not.
std::vector<std::string> assumptions_of(const DeviceReport& device);
// The whole need and where the job died, and then the assumptions. Empty likewise.
std::vector<std::string> whole_need_sentences(const DeviceReport& device);
// The first plan, as a sentence or two.
std::string first_plan_text(const DeviceReport& device);

inline constexpr size_t kRemediesInBrief = 3;
// What follows a verdict: the whole need, and the best plans. A verdict that has these gives no
// advice of its own, so it must never be shown without them.
std::string cures_text(const DeviceReport& device, size_t most, const Style& style);
// With its heading. Empty if there is no plan.
std::string ranking_text(const Ranking& ranking, const DeviceReport& device, size_t most,
                         const Style& style);
// The label, cost and how of each.
std::string steps_to_take_text(const Remedies& remedies, const DeviceReport& device,
                               std::string_view indent);

}  // namespace vramtap::tools
