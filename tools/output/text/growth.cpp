#include <span>

#include "tools/output/text/advice.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

std::string pace_text(uint64_t per_step, uint64_t per_minute) {
  return per_step != 0 ? bytes_text(per_step) + " a step" : bytes_text(per_minute) + " a minute";
}

std::string jumps_text(uint64_t bytes, const Leak& leak) {
  return format("{} in {} jumps", bytes_text(bytes), leak.jumps);
}

std::string length_text(const Leak& leak) {
  return leak.steps != 0 ? format("{} steps", leak.steps) : duration_text(leak.until - leak.from);
}

std::string cure_text(Leak::Cure cure) {
  switch (cure) {
    case Leak::Cure::kFewerShapes:
      return "Loading a kernel or making a plan for each new shape does that. Use fewer distinct "
             "shapes, or limit the plan cache.";
    case Leak::Cure::kFewerFftPlans:
      return "Each new length keeps a plan. Pad to a few lengths, or keep fewer plans.";
    case Leak::Cure::kLimitFftPlanCache:
      return "Each new length keeps a plan. Pad to a few lengths, or set "
             "torch.backends.cuda.cufft_plan_cache.max_size.";
    case Leak::Cure::kFewerTokens:
      return "A KV cache grows with each token. Generate fewer tokens, or fewer sequences at a "
             "time.";
    case Leak::Cure::kDropOldModels:
      return "Each new model or optimizer comes on top of the earlier ones, which something still "
             "refers to. Drop every reference to them before making the next.";
    case Leak::Cure::kReduceBeforeJoining:
      return "This line joins each new result to all the earlier ones. Reduce each, or move it to "
             "the CPU, before keeping it.";
    case Leak::Cure::kLimitInputs:
      return "What this line makes is larger each time. Limit the size of its inputs.";
    case Leak::Cure::kBoundQueue:
      return "What this line makes is freed in turn, but more slowly than it is made, as in a "
             "queue with no bound. Bound the queue, or keep it on the CPU.";
    case Leak::Cure::kDetach:
      return "Autograd is on here, so a running total or a list of results keeps each one's graph: "
             "keep .item() or .detach() instead. If it is detached already, drop it or move it to "
             "the CPU.";
    case Leak::Cure::kLoadLess:
      return "This loop keeps much of what it makes. If it is loading data or weights, load less "
             "at a time; otherwise free what each turn makes.";
    case Leak::Cure::kDrop:
      return "What this line makes is kept after the job has moved on. Drop it, reduce it, or move "
             "it to the CPU before keeping it.";
  }
  return "";
}

// What the retainer calls for comes first: it is a fact, and the other cures go by the line.
std::string cure_text(const Leak& leak, std::span<const KeptGroup> kept) {
  if (kept.empty()) {
    return cure_text(leak.cure);
  }
  if (std::string release = release_text(kept.front()); !release.empty()) {
    return release;
  }
  std::vector<std::string> variables;
  std::ranges::transform(kept, std::back_inserter(variables), variable_text);
  if (leak.cure == Leak::Cure::kDropOldModels) {
    return format(
        "Each new model or optimizer comes on top of the earlier ones. Clear {} before making the "
        "next.",
        fmt::join(variables, " and "));
  }
  if (variables.front().ends_with("…")) {
    return "Each of these objects refers to the one before it. Cut that link once the earlier one "
           "is no longer needed.";
  }
  const bool only_keeps = leak.cure == Leak::Cure::kDrop || leak.cure == Leak::Cure::kLoadLess;
  return only_keeps && kept.front().main->in_collection()
             ? format("Keep fewer entries in {}, or keep numbers or CPU copies there.",
                      fmt::join(variables, " and "))
             : cure_text(leak.cure);
}

std::string callers_text(const Place* place, const std::string& directory) {
  constexpr size_t kMostCallers = 3;
  std::string text;
  for (size_t index = 1;
       place != nullptr && index < place->origin.path.size() && index <= kMostCallers; ++index) {
    const Frame& caller = place->origin.path[index];
    text += format(", {} {} in {}", index == 1 ? "called from" : "from",
                   file_and_line(caller, directory), function_text(caller));
  }
  return text;
}

std::string outlook_text(const Leak& leak) {
  if (!leak.total) {
    return "";
  }
  const Leak::Total& total = *leak.total;
  const std::string added =
      leak.jumps != 0 ? bytes_text(total.bytes) : pace_text(total.per_step, total.per_minute);
  std::string text = total.lines > 1
                         ? format(" {} lines that grow add {} together.",
                                  total.lines == 2 ? "Both" : format("All {}", total.lines), added)
                         : "";
  if (total.time_until_full) {
    text += format(" At {} a minute, the card {} full after another {}.",
                   bytes_text(total.per_minute), leak.has_stopped ? "would have been" : "would be",
                   duration_text(*total.time_until_full));
  }
  return text;
}

}  // namespace

std::string pace_text(const Leak& leak) {
  return leak.jumps != 0 ? jumps_text(leak.bytes, leak) : pace_text(leak.per_step, leak.per_minute);
}

Advice wording(const Leak& leak) {
  const std::string_view what = leak.form == Leak::Form::kOverhead     ? "CUDA's own overhead"
                                : leak.total && leak.total->lines == 1 ? "Memory"
                                                                       : "What this line keeps";
  const std::string pace = pace_text(leak);
  const std::string message = leak.jumps != 0 ? format("{} grew by {}.", what, pace)
                              : leak.has_stopped
                                  ? format("{} grew by {} for {}, until its loop ended: {} in all.",
                                           what, pace, length_text(leak), bytes_text(leak.bytes))
                                  : format("{} grows by {}, and was still growing after {}.", what,
                                           pace, length_text(leak));
  const KeptGroup* kept = leak.kept_by ? &*leak.kept_by : nullptr;
  return {message + (kept != nullptr ? " " + kept_by_text(*kept) : "") + outlook_text(leak),
          cure_text(leak, {kept, kept != nullptr ? 1U : 0U})};
}

Advice wording_at_oom(const GrewUntilOom& cause) {
  constexpr size_t kMostNamed = 3;
  const Leak& leak = cause.leak;
  const Leak::Total total = leak.total.value_or(Leak::Total{});
  std::string message = format(
      "Memory grew by {}, until the request failed.",
      leak.jumps != 0 ? jumps_text(total.bytes, leak)
                      : pace_text(total.per_step, total.per_minute) + " for " + length_text(leak));
  const auto named = std::span(cause.kept).first(std::min(cause.kept.size(), kMostNamed));
  for (const KeptGroup& kept : named) {
    message += " " + kept_text(kept);
  }
  return {message, cure_text(leak, named)};
}

std::string leak_place_text(const Leak& leak, const std::string& directory) {
  const std::string text = place_text(leak.place, leak.shape, directory);
  if (leak.place != nullptr && leak.place->stack.frames.empty()) {
    return text + (text.empty() ? "" : ". ") + "The trace has no stack for it.";
  }
  return text + callers_text(leak.place, directory);
}

std::string doubt_text(const Doubt& doubt, const std::string& directory) {
  using Why = Doubt::Why;
  const std::string place =
      place_text(doubt.place, nullptr, directory) + callers_text(doubt.place, directory);
  const std::string rose =
      format("memory rose by {}{}", bytes_text(doubt.bytes), place.empty() ? "" : " " + place);
  switch (doubt.why) {
    case Why::kNoAges:
      return "this trace is of an earlier format and reached its size limit, so the ages of its "
             "blocks are unknown. Trace the job again.";
    case Why::kFewCalls:
      return rose + ", in too few steps to call it a leak. Run more of them.";
    case Why::kMayBeSetUp:
      return rose +
             ", in a loop that may be loading what the job needs. Too little work follows "
             "it to tell; run the job for longer.";
    case Why::kMayBeLayers:
      return rose +
             ", which may be the layers of a single call of the model. Trace several calls, "
             "each with a new input.";
    case Why::kLateState:
      return rose +
             ", in optimizer state, which may be for weights that began to train late. Trace more "
             "steps after the last of them.";
    case Why::kMayLevelOff:
      return rose +
             ", more slowly than at first. It may be a cache that is not full yet. Trace a longer "
             "run.";
    case Why::kOneSequence:
      return rose + ", in a KV cache that was never started afresh. Trace several generations.";
    case Why::kLargerBlock:
      return rose +
             ", as each block replaced a smaller one. Inputs that are sorted by size do "
             "that too; trace a run that repeats them.";
    case Why::kNoStacks:
      return rose +
             " and then stopped. Without stacks, a full cache cannot be told from a leak "
             "whose loop has ended. Trace it with stacks.";
  }
  return "";
}

}  // namespace vramtap::tools
