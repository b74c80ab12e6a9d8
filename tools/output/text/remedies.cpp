#include "tools/output/text/remedies.h"

#include "tools/output/text/names.h"

namespace vramtap::tools {
namespace {

std::string layers_text(const Model& model) {
  std::set<std::string> paths;
  std::set<std::string_view> types;
  for (const Layer& layer : model.layers()) {
    paths.insert(folded_module(layer.module->path));
    types.insert(layer.module->type);
  }
  return path_text(paths.size() <= 2 ? format("{}", fmt::join(paths, " and "))
                                     : format("each {}", fmt::join(types, " and ")));
}

std::string short_name(const Remedy& remedy) {
  switch (remedy.kind) {
    case RemedyKind::kAccumulate:
      return format("accumulating {} parts", remedy.amount);
    case RemedyKind::kShard:
      return format("sharding over {} GPUs", remedy.amount);
    default:
      return std::string(remedy.row().name);
  }
}

std::string labels_text(const Remedies& remedies, const DeviceReport& device) {
  std::vector<std::string> labels;
  for (const Remedy& remedy : remedies) {
    labels.push_back(remedy_label(remedy, device));
  }
  return format("{}", fmt::join(labels, ", and "));
}

// A line to paste is never wrapped.
std::string details_text(const Remedy& remedy, const DeviceReport& device,
                         std::string_view indent) {
  const How how = how_to(remedy, device);
  const std::string cost = cost_text(remedy, device);
  return (how.line.empty() ? "" : format("{}  {}\n", indent, how.line)) +
         wrapped(how.where.empty() ? cost : how.where + " " + cost, indent);
}

// `told` has the line of each remedy whose details stand above.
std::string plan_text(const Plan& plan, const DeviceReport& device, bool is_needed,
                      std::map<RemedyKind, std::string>& told) {
  constexpr std::string_view kIndent = "            ";
  const bool is_close = is_needed && plan.fits == Fitting::kNarrowly;
  std::string text = wrapped(
      labels_text(plan.remedies, device) + (is_close ? " (close: it may not fit)" : ""), kIndent);
  text.replace(0, kIndent.size(), format("{:>10}  ", bytes_text(plan.need.required.bytes())));
  for (const Remedy& remedy : plan.remedies) {
    const std::string line = how_to(remedy, device).line;
    const auto [entry, is_new] = told.try_emplace(remedy.kind, line);
    text += is_new                  ? details_text(remedy, device, kIndent)
            : entry->second != line ? format("{}  {}\n", kIndent, line)
                                    : "";
  }
  if (const std::optional<Plan::FewestLayers>& fewest = plan.fewest_layers) {
    text += wrapped(format("Just {} would do, at {}: vramtap fit --with checkpointing={}",
                           first_layers_text(fewest->count, device),
                           bytes_text(fewest->required.bytes()), fewest->count),
                    kIndent);
  }
  return text;
}

// Null unless the step was completed to its end.
const Completion* completion_of(const DeviceReport& device) {
  if (!device.predictor) {
    return nullptr;
  }
  const std::optional<Completion>& completion = device.predictor->completion();
  return completion && completion->is_whole ? &*completion : nullptr;
}

std::string_view stage_text(Stage stage) {
  return stage == Stage::kForward    ? "forward pass"
         : stage == Stage::kBackward ? "backward pass"
                                     : "optimizer";
}

}  // namespace

std::string remedies_name(const Remedies& remedies) {
  std::vector<std::string> names;
  for (const Remedy& remedy : remedies) {
    names.push_back(
        format("{}{}", remedy.row().name, remedy.amount != 0 ? format("={}", remedy.amount) : ""));
  }
  return format("{}", fmt::join(names, ","));
}

std::string first_layers_text(uint64_t count, const DeviceReport& device) {
  const std::vector<Layer>& layers = device.predictor->workload().model().layers();
  const std::string first = path_text(layers.front().module->path);
  return count == 1
             ? first
             : format("{} to {}", first,
                      path_text(layers[std::min<size_t>(count, layers.size()) - 1].module->path));
}

std::string remedy_label(const Remedy& remedy, const DeviceReport& device) {
  const Workload& workload = device.predictor->workload();
  switch (remedy.kind) {
    case RemedyKind::kFreeDead:
      return "free what is not used again";
    case RemedyKind::kEfficientAttention:
      return "use a fused kernel for attention";
    case RemedyKind::kChunkedLoss:
      return "compute the loss in chunks";
    case RemedyKind::kBf16:
      return "compute in bfloat16";
    case RemedyKind::kBf16Weights:
      return format("keep the {}weights in bfloat16", workload.has_adapters ? "frozen " : "");
    case RemedyKind::kLora:
      return "train LoRA adapters";
    case RemedyKind::kCheckpointing:
      return "checkpoint " + (remedy.amount != 0 ? first_layers_text(remedy.amount, device)
                                                 : layers_text(workload.model()));
    case RemedyKind::kAccumulate:
      return format("run each batch of {} in {} parts", workload.facts->batch_size, remedy.amount);
    case RemedyKind::kFusedOptimizer:
      return "use the fused optimizer";
    case RemedyKind::kOptimizer8Bit:
      return "use an 8-bit optimizer";
    case RemedyKind::kShard:
      return format("shard it over {} GPUs", remedy.amount);
    case RemedyKind::kExpandableSegments:
      return "use expandable segments";
  }
  return "";
}

std::string cost_text(const Remedy& remedy, const DeviceReport& device) {
  const Workload& workload = device.predictor->workload();
  switch (remedy.kind) {
    case RemedyKind::kFreeDead:
      return "Same results and speed.";
    case RemedyKind::kEfficientAttention: {
      const PlannedBlock& matrix =
          *std::ranges::max(attention_matrices(workload), {}, &PlannedBlock::bytes);
      return format(
          "No attention matrices of {} are stored then. Same results up to rounding, and usually "
          "faster.",
          bytes_text(matrix.bytes));
    }
    case RemedyKind::kChunkedLoss: {
      const PlannedBlock& loss = *largest_loss(workload).first;
      return format(
          "The loss now holds up to three copies of the [{}, {}] logits, of {} each. Same results "
          "up to rounding; the head runs twice.",
          loss.dims.rows(), loss.dims.width, bytes_text(loss.bytes));
    }
    case RemedyKind::kBf16:
      return "Results change a little, and it is usually faster.";
    case RemedyKind::kBf16Weights:
      return workload.facts->trains && !workload.has_adapters
                 ? "Results change, since small updates are rounded away. Usually faster."
                 : "Results may change a little, and it is usually faster.";
    case RemedyKind::kLora:
      return "The model itself is frozen, so this is only for tuning one that is pretrained.";
    case RemedyKind::kCheckpointing:
      return "Same results. Those layers run twice, so it is up to a third slower.";
    case RemedyKind::kAccumulate:
      return device.predictor->effect({remedy}) == Effect::kSameResults
                 ? "Same results, unless the loss compares a batch's samples. Small parts are "
                   "slower."
                 : "Results change, since BatchNorm sees only a part. Small parts are slower.";
    case RemedyKind::kFusedOptimizer:
      return format("Same results up to rounding, and faster.{}",
                    completion_of(device) != nullptr && completion_of(device)->state != 0
                        ? " The job died too early to show whether it is fused already."
                        : "");
    case RemedyKind::kOptimizer8Bit:
      return "Results change a little, since its state is rounded.";
    case RemedyKind::kShard:
      return "Each GPU runs the batch that it does now, so the effective batch grows with their "
             "number. Weights are sent at every step.";
    case RemedyKind::kExpandableSegments:
      return "Same results, at about the same speed.";
  }
  return "";
}

std::string obstacle_text(RemedyKind kind, Obstacle obstacle) {
  constexpr std::array kReasons = {
      "",
      "the job does that already",
      "the trace has nothing that it would change",
      "the job trains nothing",
      "no repeated layers were found; a job traced with --retainers off shows none",
      "torch.compile hides the model's operators; trace it uncompiled",
      "it is predicted only for PyTorch's Adam and AdamW, unsharded",
      "the batch is 1, or its size is not seen",
      "this card has no bfloat16",
      "some layers are frozen now, or several models are trained"};
  return format("{} does not apply: {}. Leave it out.", Remedy{kind}.row().name,
                kReasons[static_cast<size_t>(obstacle)]);
}

std::vector<std::string> assumptions_of(const DeviceReport& device) {
  if (completion_of(device) == nullptr) {
    return {};
  }
  const Completion& added = *completion_of(device);
  const std::string_view optimizer = device.predictor->workload().facts->optimizer;
  std::vector<std::string> all;
  const auto add_if = [&](bool holds, std::string text) {
    if (holds) {
      all.push_back(std::move(text));
    }
  };
  add_if(added.repeats_pass, "the rest of the step is like the one before");
  add_if(added.layers != 0,
         count_text(added.layers, "more layer", "more layers") +
             (added.scales_layers ? ", scaled from those that ran" : " like those that ran"));
  add_if(added.loss_classes != 0,
         format("a float32 cross-entropy over {} classes", added.loss_classes));
  add_if(added.gradients != 0, bytes_text(added.gradients) + " of gradients");
  add_if(added.state != 0,
         format("{} of state for {}{}", bytes_text(added.state),
                excerpt(optimizer.empty() ? "an optimizer like Adam" : optimizer, 40),
                added.is_fused ? "" : ", taken to be unfused"));
  add_if(added.is_first_step && !added.repeats_pass, "no accumulation");
  add_if(true, "no larger batch or phase later");
  return all;
}

std::vector<std::string> whole_need_sentences(const DeviceReport& device) {
  const std::optional<uint64_t>& need = device.need.required.completed;
  const Completion* added = completion_of(device);
  if (!need || added == nullptr) {
    return {};
  }
  return {format("Needs about {}, and had {}. It died in the {} of {}{}.", bytes_text(*need),
                 bytes_text(device.remedies.room), stage_text(added->died_in),
                 added->is_first_step ? "its first step" : "a later step",
                 added->state != 0 && added->died_in != Stage::kOptimizer
                     ? ", before the optimizer's state was made"
                     : ""),
          format("Assumed: {}.", fmt::join(assumptions_of(device), "; "))};
}

std::string cures_text(const DeviceReport& device, size_t most, const Style& style) {
  std::string text;
  if (const std::vector<std::string> need = whole_need_sentences(device); !need.empty()) {
    text += style.bold(wrapped(need.front())) + paragraph(need.back()) + "\n";
  }
  if (device.remedies.is_needed && !device.remedies.plans.empty()) {
    text += ranking_text(device.remedies, device, most, style) + "\n";
  }
  return text;
}

std::string first_plan_text(const DeviceReport& device) {
  const Plan& plan = device.remedies.plans.front();
  return format("It would need about {} if you {}: {}", bytes_text(plan.need.required.bytes()),
                labels_text(plan.remedies, device), how_text(plan.remedies, device));
}

std::string steps_to_take_text(const Remedies& remedies, const DeviceReport& device,
                               std::string_view indent) {
  std::string text;
  for (const Remedy& remedy : remedies) {
    text += wrapped(remedy_label(remedy, device), indent) +
            details_text(remedy, device, format("{}  ", indent));
  }
  return text;
}

std::string ranking_text(const Ranking& ranking, const DeviceReport& device, size_t most,
                         const Style& style) {
  std::string text;
  std::map<RemedyKind, std::string> told;
  std::vector<std::string> rest;
  size_t count = 0;
  for (const Plan& plan : ranking.plans) {
    const bool is_wanted = ranking.is_needed ? plan.fits != Fitting::kNot : plan.saves_much;
    if (is_wanted && count++ < most) {
      text += plan_text(plan, device, ranking.is_needed, told);
    } else if (!is_wanted || !ranking.is_needed) {
      rest.push_back(format("{} {}", short_name(plan.remedies.front()),
                            bytes_text(plan.need.required.bytes())));
    }
  }
  if (!text.empty()) {
    const std::optional<Completion>& completion = device.predictor->completion();
    const char* heading = !ranking.is_needed                    ? "What would need less"
                          : completion && !completion->is_whole ? "What would get past this request"
                                                                : "What would fit";
    text = style.bold(heading) +
           (ranking.is_needed ? format(" in {}", bytes_text(ranking.room)) : "") +
           " (estimates)\n" + text;
  }
  if (ranking.is_needed && count > most) {
    text += format("  And {} more: {}\n", count - most,
                   most <= kRemediesInBrief ? "vramtap fit" : "--json lists them");
  }
  return text + (rest.empty() ? ""
                              : wrapped(format("{}: {}.",
                                               ranking.is_needed ? "Not enough alone"
                                               : text.empty()    ? "Little is saved by (estimates)"
                                                                 : "Also",
                                               fmt::join(rest, ", ")),
                                        text.empty() ? "" : "  "));
}

}  // namespace vramtap::tools
