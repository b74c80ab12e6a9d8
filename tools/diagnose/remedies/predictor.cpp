#include "tools/diagnose/remedies/predictor.h"

#include "tools/predict/workload/estimate.h"
#include "tools/predict/workload/reader.h"

namespace vramtap::tools {

std::shared_ptr<const Predictor> Predictor::of(const ProcessDevice& device, const Need& need,
                                               const std::vector<Finding>& findings,
                                               Margin dry_margin, size_t most_blocks) {
  if (need.has(Caveat::kLeaks) || need.card_sized || need.has(Caveat::kUnmodelledPool)) {
    return nullptr;
  }
  Predictor predictor;
  const auto raised = std::ranges::find_if(
      findings, [](const Finding& one) { return std::holds_alternative<DeadMemory>(one); });
  predictor.dead_is_finding_ = raised != findings.end();
  predictor.dead_ =
      predictor.dead_is_finding_ ? std::get<DeadMemory>(*raised) : DeadMemory::survey(device);
  predictor.dead_.predicted.reset();
  std::optional<Workload> workload =
      read_workload(device, need, predictor.dead_.stacks(), most_blocks);
  if (!workload) {
    return nullptr;
  }
  predictor.workload_ = std::move(*workload);
  predictor.margin_ = dry_margin;
  if (need.required.lacks_overhead) {
    predictor.workload_.outside += kAssumedOverhead / 2;
    predictor.margin_ += {kAssumedOverhead / 2, kAssumedOverhead / 2};
  }
  if (device.final_oom() != nullptr) {
    predictor.completion_ = complete_step(predictor.workload_);
    // Of a job that trains or is still loading, too much is unknown unless its step is whole.
    const Completion& completion = *predictor.completion_;
    if (!completion.is_whole &&
        (predictor.workload_.facts->trains || completion.died_in != Stage::kInference)) {
      return nullptr;
    }
  }
  // What a job would have done after its end is unknown, so no gate may pass on it.
  predictor.margin_ += {0, need.required.most ? 0 : kUnknownMargin};
  predictor.plain_ = predictor.need_of(predictor.workload_);
  // The passes that were left out may have fragmented the pool further.
  const uint64_t predicted = predictor.plain_.required.bytes();
  predictor.margin_ += {0, need.required.least - std::min(need.required.least, predicted)};
  for (const RemedyRow& row : kRemedies) {
    predictor.obstacles_.push_back(row.obstacle(predictor.workload_));
  }
  return std::make_shared<const Predictor>(std::move(predictor));
}

Effect Predictor::effect(const Remedies& remedies) const {
  const auto is_batch_norm = [](const auto& entry) {
    return is_batch_norm_type(entry.second.type);
  };
  Effect effect = Effect::kSameResults;
  for (const Remedy& remedy : remedies) {
    const bool splits_statistics = remedy.kind == RemedyKind::kAccumulate &&
                                   std::ranges::any_of(workload_.model().parts(), is_batch_norm);
    effect = std::max(effect, splits_statistics ? Effect::kOtherResults : remedy.row().effect);
  }
  return effect;
}

Workload Predictor::changed_by(const Remedies& remedies) const {
  Workload changed = workload_;
  for (const Remedy& remedy : remedies) {
    remedy.row().apply(changed, remedy.amount);
  }
  return changed;
}

PredictedNeed Predictor::need_of(const Workload& changed, uint64_t* work) const {
  const ReplayedNeed need = replay_workload(changed);
  if (work != nullptr) {
    *work += need.work;
  }
  const bool scales_layers = completion_ && completion_->scales_layers;
  const uint64_t error =
      (scales_layers ? threshold::kScaledLayersError : threshold::kPredictionError)
          .of(need.required);
  // Fragmentation turns on small things. What the replay found may not come about, and one small
  // block may strand a segment as large as the largest that is freed.
  const uint64_t packed = need.allocated - changed.direct + changed.outside;
  Margin margin{std::max(error, need.required - packed), error};
  for (const PlannedBlock& block : changed.blocks) {
    if (block.purpose == Purpose::kBatch && !changed.allocator.settings.expandable) {
      margin.above = std::max(margin.above, block.bytes);
    }
  }
  return {need.allocated,
          {.least = need.required, .most = need.required, .margin = margin += margin_},
          need.required + error / 2};
}

}  // namespace vramtap::tools
