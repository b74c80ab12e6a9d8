#include <algorithm>

#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/remedies.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

using Why = Reason::Why;

constexpr size_t kMostReasons = 12;

// In bytes, where rounding would make the two look equal.
std::string against_limit(const Reason& reason) {
  const bool look_alike =
      reason.bytes != reason.limit && bytes_text(reason.bytes) == bytes_text(reason.limit);
  const auto size = [&](uint64_t bytes) {
    return look_alike ? format("{} B", bytes) : bytes_text(bytes);
  };
  return format("{}, {} the limit of {}.", size(reason.bytes),
                reason.bytes > reason.limit ? "above" : "within", size(reason.limit));
}

std::string fact_text(const Reason& reason) {
  switch (reason.why) {
    case Why::kWithin:
    case Why::kAbove:
      return format("{} peaked at {}", reason.figure, against_limit(reason));
    case Why::kGrewWithin:
    case Why::kGrewAbove:
      return "the allocated peak grew by " + against_limit(reason);
    case Why::kNoFootprint:
      return format("the footprint is unknown, since {}. Use --max-reserved.",
                    why_no_footprint(reason.device->trace));
    case Why::kUpperBound:
      return "a pool's use is not seen, so allocated is only an upper bound. Use check "
             "--max-reserved.";
    case Why::kInRange:
      return format(
          "on a real card, the peak of {} would be {}, which may be above or below {}. vramtap "
          "report "
          "says why the dry run cannot tell.",
          reason.figure, range_text(reason.bytes, reason.margin), bytes_text(reason.limit));
    case Why::kGuessedOom:
      return "it ran out of memory, but the dry run had to guess a size, and took the largest.";
    case Why::kDryRunFailed:
      return format("the dry run ended with {}, so its peak may be missing.",
                    end_text(*reason.trace));
    case Why::kDry:
      return "this is a dry run, so its figures are estimates.";
    case Why::kDryAndStopped:
      return "this is a dry run, so its figures are estimates. It was stopped early, so later "
             "phases, and leaks that come only now and then, were not seen.";
    case Why::kUnreadable:
      return printable(reason.problem);
    case Why::kIncomplete:
      if (reason.trace->is_snapshot()) {
        return reason.trace->has_estimated_peaks()
                   ? "the snapshot's history does not add up, so its peaks are estimates."
                   : "the snapshot does not have the whole history, so a peak may be missing.";
      }
      return reason.trace->is_running()
                 ? "the trace is incomplete, since the process is still running. Wait for its end."
                 : "the trace is incomplete; vramtap report says why. Trace the job again.";
    case Why::kMissingRanks:
      return missing_ranks_text(*reason.ranks) +
             " Bring all traces together, or judge one with --rank.";
    case Why::kNoAllocation:
      return "no GPU memory was allocated. Check that the job does its work on the GPU.";
    case Why::kEarlierOom:
    case Why::kFatalOom:
      return "it ran out of memory.";
    case Why::kEndedBadly:
      return format("it ended with {}, and is judged as far as it ran.", end_text(*reason.trace));
    case Why::kKeepsGrowing:
      return "memory keeps growing.";
    case Why::kMayGrow:
      return doubt_text(reason.device->growth.doubt.value_or(Doubt{}),
                        reason.device->process().directory());
    case Why::kSteady:
      return reason.device->growth.too_small == 0
                 ? "no steady growth."
                 : format("memory grew by only {}, which is too little to count.",
                          bytes_text(reason.device->growth.too_small));
    case Why::kTooFewSteps:
      return format("{} training steps are too few to tell growth from warm-up. Run at least {}.",
                    reason.device->figures.backward_loop().count(),
                    kWarmUpSteps + kFewestStepsForGrowth);
    case Why::kNoLoop:
      return "it has no loop in which memory could grow.";
    case Why::kNoLimit:
      return "No limit was given, so only an OOM can fail. The limits are --max-allocated, "
             "--max-reserved, --max-footprint and --no-growth.";
  }
  return "";
}

std::string blame_text(const Reason& reason, const Diff* diff, const TextOptions& options) {
  const DeviceReport& device = *reason.device;
  const Style style{.colour = options.colour, .directory = reason.device->process().directory()};
  if (reason.why == Why::kFatalOom && device.verdict) {
    return "\n" + verdict_text(*device.verdict, style) +
           cures_text(device, kRemediesInBrief, style);
  }
  if (reason.why == Why::kKeepsGrowing) {
    return "\n" + findings_text({device.growth.leaks.begin(), device.growth.leaks.end()}, style);
  }
  const bool has_rows =
      diff != nullptr && std::ranges::any_of(diff->pairs, [&](const PairDiff& pair) {
        return &pair.after == &device;
      });
  return has_rows ? ""
                  : "\n" + style.bold("Alive at the peak of " + process_device_text(device)) +
                        "\n" + sites_text(device.sites, options.top, style);
}

}  // namespace

std::string reason_text(const Reason& reason) {
  std::string who = reason.run.empty() ? "" : format("the {} run", reason.run);
  if (reason.device != nullptr || reason.trace != nullptr) {
    who +=
        (who.empty() ? "" : ", ") + (reason.device != nullptr ? process_device_text(*reason.device)
                                                              : process_text(*reason.trace));
  }
  return (who.empty() ? "" : who + ": ") + fact_text(reason);
}

std::string gate_text(const GateResult& gate, const Diff* diff, const TextOptions& options) {
  const Style style{.colour = options.colour};
  std::string text = gate.result == GateOutcome::kPassed   ? style.paint("1;32", "Passed")
                     : gate.result == GateOutcome::kFailed ? style.paint("1;31", "Failed")
                                                           : style.paint("1;33", "Cannot judge");
  text += "\n";
  std::vector<Reason> reasons = gate.reasons;
  std::ranges::stable_sort(reasons, std::greater(), [](const Reason& reason) {
    return std::pair(reason.outcome(), reason.why == Why::kEndedBadly);
  });
  const size_t shown = rows_to_show(reasons.size(), kMostReasons);
  std::set<std::pair<Why, std::string>> blamed;
  std::string blame;
  for (const Reason& reason : std::span(reasons).first(shown)) {
    text += paragraph(reason_text(reason));
    // Ranks of one program fail alike, so the first speaks for them.
    if (reason.outcome() == GateOutcome::kFailed &&
        blamed.emplace(reason.why, command_text(reason.device->process())).second) {
      blame += blame_text(reason, diff, options);
    }
  }
  if (shown < reasons.size()) {
    text += format("  and {} more; --rank or --pid picks one process\n", reasons.size() - shown);
  }
  text += blame;
  return text.substr(0, text.find_last_not_of('\n') + 1) + "\n";
}

}  // namespace vramtap::tools
