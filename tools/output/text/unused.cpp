// Memory that is held and not used.
#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"

namespace vramtap::tools {
namespace {

// "train.py:20", or "train.py:12 (in backward)". Empty if unknown.
std::string line_text(const Place* place, const std::string& directory) {
  const std::optional<Frame> line = place != nullptr ? line_of(place->origin) : std::nullopt;
  return line ? file_and_line(*line, directory) + (place->origin.forward ? " (in backward)" : "")
              : "";
}

std::string kind_text(const UnusedGroup& group) {
  switch (group.largest.category) {
    case Category::kGradients:
      return "gradients";
    case Category::kKvCache:
      return "a KV cache";
    case Category::kOptimizer:
      return "an optimizer's state";
    case Category::kParameters:
      return "weights";
    default:
      return group.count == 1 && group.largest.shape != nullptr
                 ? tensor_text(*group.largest.shape)
                 : count_text(group.count, "block", "blocks");
  }
}

// " of model", ", kept by logits". Empty if no retainer is known.
std::string keeper_text(const UnusedGroup& group) {
  if (!group.kept) {
    return "";
  }
  const bool is_of_model = group.largest.category == Category::kGradients ||
                           group.largest.category == Category::kParameters;
  return format("{} {}{}", is_of_model ? " of" : ", kept by", path_text(group.kept->path),
                group.kept->inferred > group.kept->bytes / 2 ? " (inferred)" : "");
}

std::string group_text(const UnusedGroup& group, const std::string& directory) {
  const Block& block = group.largest;
  std::string text =
      format("{}: {}{}", bytes_text(group.bytes), kind_text(group), keeper_text(group));
  if (const std::string made = line_text(block.place, directory); !made.empty()) {
    text += ", made at " + made;
  }
  if (const std::string used = line_text(block.used_at, directory); !used.empty()) {
    const std::string& called = block.used_at->origin.called;
    text += ", last seen in use at " + used +
            (called.empty() || block.used_at->origin.forward ? "" : " by " + printable(called));
  }
  return text + ".";
}

std::string remedy_for(const UnusedGroup& group) {
  const Block& block = group.largest;
  if (block.category == Category::kGradients) {
    return is_optimizers(*block.used_at)
               ? "The gradients have been applied. Call optimizer.zero_grad() right after "
                 "optimizer.step(), and leave set_to_none on."
               : "No optimizer step has read the gradients. Call zero_grad() on that model, or "
                 "requires_grad_(False) if it is not trained.";
  }
  if (block.category == Category::kKvCache && block.place->activity.role == Role::kForward) {
    return "If nothing is generated from the KV cache, pass use_cache=False. Otherwise delete it "
           "once the generation is over.";
  }
  if (block.category == Category::kActivations && block.used_at->activity.in_backward &&
      group.kept && group.kept->in_graphs != 0) {
    return "A backward pass has read it, and frees it unless told to keep the graph. Take "
           "retain_graph=True off the last backward() of each step.";
  }
  if (const std::string release = group.kept ? release_text(*group.kept) : ""; !release.empty()) {
    return release;
  }
  if (block.place->origin.library && group.freed_at != nullptr &&
      line_of(group.freed_at->origin) == line_of(block.used_at->origin) &&
      line_of(block.place->origin) == line_of(block.used_at->origin)) {
    return format(
        "{} keeps it until it returns. Look for an option that turns off what you do not read, "
        "such as extra outputs.",
        printable(block.place->origin.called));
  }
  const bool has_others = group.kept && !group.kept->also.empty();
  return format("Let go after the last use, with del or by setting the variable to None{}.",
                has_others ? ", also in " + path_text(group.kept->also.front()) : "");
}

}  // namespace

Advice dead_memory_advice(const DeadMemory& finding, const std::string& remedy,
                          const std::string& directory) {
  constexpr size_t kMostNamed = 3;
  Advice advice{format(
      "{} of the {} at the {} {}.", bytes_text(finding.bytes), bytes_text(finding.allocated),
      finding.is_at_oom ? "OOM" : "peak",
      finding.is_by_rhythm() ? "had gone unused while the job went on" : "is never used again")};
  std::vector<std::string> remedies;
  for (const UnusedGroup& group : finding.groups) {
    const std::string own = remedies.empty() && !remedy.empty() ? remedy : remedy_for(group);
    if (std::ranges::count(remedies, own) == 0) {
      remedies.push_back(own);
    }
  }
  advice.remedy = format("{}", fmt::join(remedies, " "));
  if (finding.is_by_rhythm() && finding.groups.front().largest.category != Category::kGradients) {
    advice.remedy += " If it is needed later, keep it on the CPU until then.";
  }
  advice.remedy += prediction_text(finding);
  const size_t shown = rows_to_show(finding.groups.size(), kMostNamed);
  for (const UnusedGroup& group : std::span(finding.groups).first(shown)) {
    advice.evidence.push_back(group_text(group, directory));
  }
  if (shown < finding.groups.size()) {
    advice.evidence.push_back(
        format("And {} more, which the full report lists.", finding.groups.size() - shown));
  }
  return advice;
}

std::string unused_text(const DeviceReport& device, size_t top, const std::string& directory) {
  const uint64_t total = device.categories.total();
  Rows rows;
  for (const UnusedGroup& group : device.unused) {
    if (group.bytes >= std::max(total / 100, kMiB) && rows.size() < top) {
      const std::string used = line_text(group.largest.used_at, directory);
      rows.push_back(
          {bytes_text(group.bytes), group.usage == Usage::kDead ? "dead" : "idle",
           group.kept
               ? (group.largest.category == Category::kGradients ? "gradients of " : "") +
                     path_text(group.kept->path)
               : format("{} from {}", kind_text(group), line_text(group.largest.place, directory)),
           used.empty()
               ? ""
               : format("{} used at {}", group.largest.uses.next != 0 ? "next" : "last", used)});
    }
  }
  if (rows.empty()) {
    return "";
  }
  std::string text = device.usage.has_rhythm_judgement
                         ? "The job was cut short, so dead is what it seemed to have done with. "
                           "Idle is not used in this phase."
                         : "Dead is never used again; idle is not used in this phase.";
  if (const uint64_t peak = device.allocated_peak();
      !device.oom && device.peak_if_freed.value_or(peak) < peak - peak / 100) {
    text += format(" With every block freed at its last use, the peak would be {}",
                   bytes_text(device.peak_if_freed.value_or(peak)));
    text += device.need.if_freed ? format(" and the need {}.", required_text(*device.need.if_freed))
                                 : ".";
  }
  return table(rows, "rlll") + paragraph(text);
}

std::string jitted_call_text(const DeviceReport& device, const std::string& directory) {
  const std::optional<JittedCall>& call = device.jitted_call;
  return !call ? ""
               : table({{bytes_text(call->inputs), "inputs", "as far as they were seen"},
                        {bytes_text(call->outputs), "outputs",
                         call->donatable != 0 ? format("{} could take the place of donated inputs",
                                                       bytes_text(call->donatable))
                                              : ""},
                        {bytes_text(call->temporaries), "temporaries",
                         "of the call at " + line_text(call->place, directory)}},
                       "rll");
}

}  // namespace vramtap::tools
