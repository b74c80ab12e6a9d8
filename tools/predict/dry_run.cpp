#include "tools/predict/dry_run.h"

#include <set>

#include "proto/ring/dry_cards.h"
#include "proto/trace/rank.h"
#include "tools/attribute/sites.h"

namespace vramtap::tools {
namespace {

void widen(const pb::DryFact& fact, Margins& margins) {
  const auto scope = static_cast<DryScope>(fact.scope());
  const Margin margin{fact.below(), fact.above()};
  margins.footprint += margin;
  if (scope == DryScope::kBlocks) {
    margins.allocated += margin;
  }
  if (scope != DryScope::kOverhead) {
    margins.reserved += margin;
  }
  if (scope != DryScope::kCache) {
    margins.required += margin;
  }
}

void keep_one_for_each_line(std::vector<DryRun::Guess>& guessed) {
  std::ranges::stable_partition(guessed, &DryRun::Guess::is_size);
  std::set<std::pair<std::string_view, uint32_t>> lines;
  std::erase_if(guessed, [&](const DryRun::Guess& guess) {
    const Frame line = line_of(guess.place->origin).value_or(Frame{});
    return !lines.emplace(line.file, line.line).second;
  });
}

}  // namespace

std::optional<DryRun> dry_run_of(const Catalog& catalog, Places& places) {
  const std::string_view card = dry_card_of(catalog.process());
  if (card.empty()) {
    return std::nullopt;
  }
  const DryCard* row = find_dry_card(card);
  DryRun run{.card = card,
             .card_is_measured = (row != nullptr ? *row : kDefaultDryCard).is_measured,
             .world_size = trace::read_count(catalog.variable("WORLD_SIZE")).value_or(1)};
  for (const auto& [key, fact] : catalog.dry_facts()) {
    widen(fact, run.margins);
    switch (const auto kind = static_cast<DryFactKind>(fact.kind())) {
      case DryFactKind::kLargestSize:
        run.certain_peak = fact.number();
        [[fallthrough]];
      case DryFactKind::kGuessedSize:
      case DryFactKind::kGuessedValue:
        run.guessed.push_back({&places.at(fact.stack()), kind != DryFactKind::kGuessedValue});
        break;
      case DryFactKind::kUnmodelled:
        run.unmodelled.push_back(fact.name());
        break;
      case DryFactKind::kEstimated:
        run.estimated.push_back(fact.name());
        break;
      case DryFactKind::kStoppedWhenSteady:
      case DryFactKind::kStoppedAsAsked:
        run.stop = {fact.number(), fact.name(), kind == DryFactKind::kStoppedWhenSteady};
        break;
    }
  }
  keep_one_for_each_line(run.guessed);
  return run;
}

}  // namespace vramtap::tools
