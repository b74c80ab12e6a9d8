#include <algorithm>
#include <cmath>

#include "tools/attribute/frameworks/pools.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/remedies.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

constexpr size_t kMostDevicesInFull = 2;

// Rounds up or down, to the last digit that bytes_text() shows.
std::string rounded_text(uint64_t bytes, bool upward) {
  double unit = 1;
  const auto value = static_cast<double>(bytes);
  while (value / unit >= 1000) {
    unit *= 1024;
  }
  const double step = unit == 1 ? 1
                                : unit / (value / unit < 10    ? 100
                                          : value / unit < 100 ? 10
                                                               : 1);
  return bytes_text(
      static_cast<uint64_t>((upward ? std::ceil(value / step) : std::floor(value / step)) * step));
}

std::string ends_text(uint64_t lowest, std::optional<uint64_t> highest) {
  if (!highest) {
    return lowest != 0 ? rounded_text(lowest, false) + " or more" : "an unknown amount";
  }
  return (lowest != 0 ? rounded_text(lowest, false) + " to " : "at most ") +
         rounded_text(*highest, true);
}

// Empty unless it is an estimate.
std::string real_card_text(const Required& required) {
  if (required.bound() == Bound::kEstimate && required.completed) {
    return format(" ({} to get past the request that failed)", rounded_text(required.least, false));
  }
  return required.bound() == Bound::kEstimate
             ? format(" ({} on a real card)", ends_text(required.lowest(), required.highest()))
             : "";
}

std::string tightest_text(const CardUse& held, bool has_overhead) {
  Rows rows;
  if (held.pool != 0) {
    rows.push_back({"PyTorch's pool", bytes_text(held.pool),
                    bytes_text(held.pool_in_use) + " of it in use then"});
  }
  if (held.outside != 0) {
    rows.push_back({held.pool != 0 ? "outside it" : "from the driver", bytes_text(held.outside),
                    held.pool != 0 ? "direct allocations and other pools" : ""});
  }
  if (has_overhead) {
    rows.push_back({"CUDA overhead", bytes_text(held.overhead),
                    "outside all allocations: context, kernels and the like"});
  }
  return "  At its tightest:\n" + table(rows, "lrl", "    ");
}

std::string audit_text(const Audit& audit) {
  const std::string start =
      format("Replayed as recorded ({} requests), the model ", audit.requests);
  if (audit.worst_error == 0 && audit.same_ooms) {
    return start + "reserves the same bytes after each one.";
  }
  return start + format("is off by {} at the reserved peak ({:.2f}%), and by {} at worst{}.",
                        bytes_text(audit.peak_error()),
                        100 * static_cast<double>(audit.peak_error()) /
                            static_cast<double>(std::max<uint64_t>(audit.recorded_peak, 1)),
                        bytes_text(audit.worst_error), audit.same_ooms ? "" : "; its OOMs differ");
}

std::string what_ifs_text(const Need& need, const Style& style) {
  Rows rows;
  for (const SettingsWhatIf& what_if : need.what_ifs) {
    // They are replayed only as far as the job got.
    const uint64_t own = need.required.completed ? need.required.least : need.required.bytes();
    const auto change = static_cast<int64_t>(what_if.required.bytes() - own);
    rows.push_back({required_text(what_if.required), signed_bytes_text(change),
                    setting_text(what_if.settings)});
  }
  return style.section("With other allocator settings", table(rows, "rrl"));
}

std::string device_need_text(const DeviceReport& device, bool with_what_ifs, Style style) {
  const Need& need = device.need;
  const pb::DeviceSummary& figures = device.figures;
  style.directory = device.process().directory();
  std::string text = style.bold("vramtap fit · " + cut_to(command_text(device.process()), 56)) +
                     (device.trace.is_snapshot() ? "" : " · " + process_text(device.trace)) + "\n" +
                     device_text(device) + "\n\n";
  text += style.bold(format("Needs {} free{}.", required_text(need.required),
                            real_card_text(need.required))) +
          format("{}It allocated {} and reserved {}.\n", device.dry != nullptr ? "\n" : " ",
                 bytes_text(figures.allocated().peak()), bytes_text(figures.reserved().peak()));
  text += need.tightest ? tightest_text(*need.tightest, !need.required.lacks_overhead) : "";
  if (const std::optional<Need::Refusal>& refusal = need.just_below;
      refusal && need.required.bound() == Bound::kExact) {
    text += paragraph(format("With less, it can fail {}{}",
                             refusal->bytes != 0
                                 ? format("asking for {}{} ", bytes_text(refusal->bytes),
                                          refusal->shape != nullptr ? ":" : ",")
                                 : "in a direct allocation, for which no cache is given back: ",
                             place_text(refusal->place, refusal->shape, style.directory)));
  }
  for (const PoolNeed& pool : need.pools) {
    text += paragraph(pool.is_modelled && need.is_replayed
                          ? format("{}'s pool alone needs a cap of {}.", pool_text(pool.name),
                                   required_text(pool.required))
                          : format("The pool of {} needs {}.", pool_text(pool.name),
                                   required_text(pool.required)));
  }
  if (need.safe_for_kernels != 0 && need.required.most) {
    text += paragraph(
        format("Below {}, a full cache can be in the way when CUDA loads a kernel. Capping the "
               "pool with torch.cuda.set_per_process_memory_fraction() rules that out.",
               rounded_text(need.safe_for_kernels, true)));
  }
  text += need.audit ? paragraph(audit_text(*need.audit)) : "";
  text += need.card_sized
              ? style.paint("33", paragraph(card_sized_text(*need.card_sized, style.directory)))
              : "";
  for (const Caveat caveat : need.caveats) {
    text += style.paint("33", paragraph(caveat_text(caveat, device)));
  }
  text += device.dry != nullptr ? "\n" + dry_text(device, 3, style) : "";
  return text + (with_what_ifs ? what_ifs_text(need, style) : "");
}

// Of many, the one that needs most is shown in full.
std::string devices_need_text(const Fit& fit, const TextOptions& options) {
  Devices devices = devices_of(*fit.report);
  std::ranges::stable_sort(devices, std::greater(), [](const DeviceReport* device) {
    return device->need.required.bytes();
  });
  const size_t full = devices.size() <= kMostDevicesInFull ? devices.size() : 1;
  const size_t listed = full + rows_to_show(devices.size() - full, options.top);
  std::string text;
  for (const DeviceReport* device : std::span(devices).first(full)) {
    text += device_need_text(*device, fit.batches.empty() && fit.with.empty(),
                             {.colour = options.colour}) +
            "\n";
  }
  Rows rows;
  for (const DeviceReport* device : std::span(devices).first(listed).subspan(full)) {
    rows.push_back({process_device_text(*device), required_text(device->need.required)});
  }
  if (listed < devices.size()) {
    rows.push_back({format("{} more", devices.size() - listed)});
  }
  return rows.empty() ? text
                      : text + "The others need (--rank or --pid shows one in full)\n" +
                            table(rows, "lr") + "\n";
}

std::string target_text(const Target& target) {
  switch (target.source) {
    case Target::Source::kGiven:
      return format("With {} free.", bytes_text(target.free));
    case Target::Source::kRecordedCard:
      return format(
          "Assuming {} free: the card that it ran on, with nothing else on it. For another, give "
          "--gpu or --free.",
          bytes_text(target.free));
    case Target::Source::kNamedCard:
      return format("Assuming {} free: all that CUDA can use of that card.",
                    bytes_text(target.free));
    default:
      return format(
          "Assuming {} free on a card of {}. ECC, a desktop or another job leaves less: vramtap "
          "status shows the figure to give to --free.",
          bytes_text(target.free), bytes_text(target.card));
  }
}

std::string margin_text(const Fit& fit, const Target& target, const Required& required) {
  const std::string subject =
      fit.prediction && fit.prediction->batch ? format("Batch {}", *fit.prediction->batch) : "It";
  if (fit.fits == true) {
    return format("{} fits, with a margin of {}.", subject,
                  bytes_text(target.free - required.enough()));
  }
  if (fit.fits == false) {
    return format("{} does not fit{}: the margin is -{}{}.", subject,
                  fit.saving_setting ? " as it is" : "",
                  bytes_text(required.lowest() - std::min(required.lowest(), target.free)),
                  required.bound() == Bound::kExact ? "" : " or worse");
  }
  if (!fit.report->is_all_there()) {
    return "Cannot judge: some of the run is missing, and may need more.";
  }
  if (required.completed || !fit.with.empty()) {
    return format("It probably {}, but {}.",
                  required.bytes() <= target.free ? "fits" : "does not fit",
                  required.highest() ? "the card lies inside the estimate's range"
                                     : "the trace does not show all that the job may need");
  }
  return format("Cannot judge: the need is {}, which leaves a margin of at most {}.",
                required.bound() == Bound::kEstimate
                    ? ends_text(required.lowest(), required.highest())
                    : required_text(required),
                bytes_text(target.free - std::min(required.lowest(), target.free)));
}

std::string saving_setting_text(const Fit& fit, const Style& style) {
  if (!fit.saving_setting) {
    return "";
  }
  return style.bold(
      wrapped(format("With {} it {}: it then needs {}.", setting_text(fit.saving_setting->settings),
                     fit.saving_setting->is_certain ? "fits" : "may fit",
                     required_text(fit.saving_setting->required))));
}

std::string stopped_text(const Fit& fit) {
  const bool was_stopped =
      std::ranges::any_of(devices_of(*fit.report), [](const DeviceReport* one) {
        return one->dry != nullptr && one->dry->stop && one->dry->stop->was_steady;
      });
  return fit.fits == true && was_stopped
             ? paragraph(
                   "That holds only for the first steps, after which the dry run was stopped. If "
                   "the job goes on to other work, such as an evaluation or another trial, run it "
                   "with --steps all.")
             : "";
}

std::string answer_text(const Fit& fit, const Style& style) {
  std::string text;
  if (const std::string refusal = refusal_text(fit); !refusal.empty()) {
    return style.paint("1;33", "Cannot judge") + "\n" + paragraph(printable(refusal));
  }
  if (fit.prediction && !fit.with.empty()) {
    const Required& predicted = fit.prediction->required;
    text += style.bold(format("With {} it needs {} free", remedies_name(fit.with),
                              required_text(predicted))) +
            format(", and allocates about {}.\n", bytes_text(fit.prediction->allocated)) +
            paragraph(format("This is an estimate. Its range is {}.",
                             ends_text(predicted.lowest(), predicted.highest()))) +
            steps_to_take_text(fit.with, *fit.neediest, "  ") + "\n";
  } else if (fit.prediction) {
    const Required& predicted = fit.prediction->required;
    const bool is_open_ended = predicted.margin && !predicted.highest();
    text += format(
        "Scaled from the runs at {}; scaled back down, it is within {:.1f}% of their peaks.\n",
        fmt::join(fit.batches, ", "), 100 * fit.scaling_error);
    text += fit.largest ? style.bold(format("The largest batch is {}{}.",
                                            is_open_ended ? "at most " : "", *fit.largest)) +
                              "\n"
                        : "";
    text += style.bold(format("At {} it needs {} free", fit.prediction->batch.value_or(0),
                              required_text(fit.prediction->required))) +
            format(", and allocates {}.\n", bytes_text(fit.prediction->allocated));
    if (const std::optional<Fit::Accumulation>& kept = fit.accumulation) {
      text +=
          wrapped(format("To keep an effective batch of {}, accumulate {} parts of {}. With the "
                         "gradients kept, that needs {} free.",
                         kept->effective_batch, kept->parts, kept->effective_batch / kept->parts,
                         required_text(kept->need.required)));
    }
  } else if (fit.is_shared && fit.required) {
    text +=
        format("The processes that share a card need {} together.\n", required_text(*fit.required));
  }
  if (fit.target && fit.required) {
    text += style.paint(fit.fits == true    ? "1;32"
                        : fit.fits == false ? "1;31"
                                            : "1;33",
                        margin_text(fit, *fit.target, *fit.required)) +
            "\n" + saving_setting_text(fit, style) + stopped_text(fit) +
            paragraph(target_text(*fit.target));
  }
  if (std::ranges::any_of(devices_of(*fit.report),
                          [](const DeviceReport* one) { return one->trace.is_snapshot(); })) {
    return text;
  }
  const bool is_dry = std::ranges::any_of(devices_of(*fit.report), &DeviceReport::dry);
  return text +
         wrapped(
             is_dry
                 ? "Overhead and workspaces are those of the dry run's card, and differ on others."
                 : "Overhead and workspaces were measured on this card, and differ on others.",
             fit.target ? "  " : "", kPageWidth);
}

}  // namespace

std::string range_text(uint64_t bytes, const Margin& margin) {
  return margin.is_zero() ? bytes_text(bytes)
                          : ends_text(margin.lowest(bytes), margin.highest(bytes));
}

std::string required_text(const Required& required) {
  const std::string least = rounded_text(required.least, false);
  const std::string most = rounded_text(required.bytes(), true);
  const bool is_one_figure = required.most == required.least || required.completed;
  return required.bound() == Bound::kAtLeast ? "at least " + least
         : required.bound() == Bound::kExact ? most
         : is_one_figure                     ? "about " + most
                                             : format("between {} and {}", least, most);
}

std::string setting_text(const std::string& settings) {
  return format("{}={}", kAllocatorVariable, shell_word(settings));
}

std::string need_line(const Need& need, const std::string& directory) {
  const bool could_be_narrowed = (!need.is_replayed && !need.audit) || need.has(Caveat::kSearchCut);
  const bool has_two_bounds = need.required.most && need.required.bound() != Bound::kAtLeast &&
                              need.required.most != need.required.least;
  return format(
      "  Needs {} free{}.{}\n{}", required_text(need.required),
      need.required.lacks_overhead ? ", and CUDA's overhead" : real_card_text(need.required),
      !has_two_bounds || !could_be_narrowed ? "" : " More: vramtap fit",
      need.card_sized ? paragraph(card_sized_text(*need.card_sized, directory)) : "");
}

std::string card_sized_text(const Need::CardSized& card_sized, const std::string& directory) {
  return format(
      "This need seems to follow the card's size. Told that {} was free, the job took {} of it, "
      "{}. The lower figure is without that.",
      bytes_text(card_sized.free), bytes_text(card_sized.bytes),
      place_text(card_sized.place, nullptr, directory));
}

std::string caveat_text(Caveat caveat, const DeviceReport& device) {
  switch (caveat) {
    case Caveat::kRanOut:
      if (device.need.required.completed) {
        return format("It ran out of memory, so the rest of its step is an estimate. Assumed: {}.",
                      fmt::join(assumptions_of(device), "; "));
      }
      return "It ran out of memory, so this is what it takes to get past that request. What would "
             "have come next is unknown.";
    case Caveat::kEndedEarly:
      return "The job did not end with status 0, so this covers it only as far as it ran.";
    case Caveat::kEndsAtDump:
      return "A snapshot covers the job only up to its dump.";
    case Caveat::kIncomplete:
      return device.trace.has_estimated_peaks()
                 ? "The snapshot's history does not add up; vramtap report says more."
             : device.trace.is_snapshot()
                 ? "The snapshot does not have the whole history, so this is a lower bound. Call "
                   "torch.cuda.memory._record_memory_history() before the first allocation, with a "
                   "max_entries that is large enough."
                 : "The trace is incomplete; vramtap report says why.";
    case Caveat::kCaughtOoms:
      return "The job caught an OOM and went on. Requests that were refused are not counted, and "
             "with more room it would act otherwise.";
    case Caveat::kLeaks:
      return "Its memory keeps growing, so this holds only for a run of this length. vramtap "
             "report names the lines.";
    case Caveat::kOverheadUnknown:
      return format("{}. To judge a card, {} is assumed.",
                    device.trace.is_snapshot()
                        ? "A snapshot lacks CUDA's overhead, and what NCCL and other libraries take"
                        : "NVML did not show this process, so CUDA's overhead is left out",
                    bytes_text(kAssumedOverhead));
    case Caveat::kUnmodelledPool:
      return "There is no model of one of its pools, so these are bounds: from what that pool had "
             "in use to what it reserved.";
    case Caveat::kFollowsCard:
      return "It sizes its memory to the card, so on another card it will take another amount.";
    case Caveat::kUnmapped:
      return "Some of a pool's memory was unmapped behind its back, as a sleeping server does. A "
             "replay cannot follow that, so these are bounds.";
    case Caveat::kManaged:
      return "Managed memory is not counted: it moves to the host when the card is full.";
    case Caveat::kDeferredFrees:
      return "Some frees waited for another stream. They are replayed with this run's timing.";
    case Caveat::kModelDisagrees:
      return "The model does not reproduce this run, so these are only bounds.";
    case Caveat::kSettingsUnknown:
      return "The trace does not show whether this PyTorch read PYTORCH_ALLOC_CONF, so these are "
             "only bounds. Trace the job again, with PYTORCH_CUDA_ALLOC_CONF in its place.";
    case Caveat::kRejects:
      return "There is no model of throw_on_cudamalloc_oom, so these are only bounds.";
    case Caveat::kSearchCut:
      return "The run is too long or too varied to be searched to the end, so these are bounds. "
             "Trace fewer steps.";
    case Caveat::kWorkspaceIsLast:
      return "That request is cuDNN's workspace, so with a little less it may go on with a slower "
             "algorithm.";
  }
  return "";
}

std::string refusal_text(const Fit& fit) {
  return fit.obstacle ? obstacle_text(fit.obstacle->first, fit.obstacle->second) : fit.refusal;
}

std::string fit_text(const Fit& fit, const TextOptions& options) {
  constexpr size_t kMostRemedies = 8;
  const Style style{.colour = options.colour};
  std::string text;
  for (const std::string& problem : fit.report->problems) {
    text += warning_text("Left out: " + problem, style);
  }
  text += missing_ranks_warning(fit.report->ranks, style);
  text +=
      (refusal_text(fit).empty() ? devices_need_text(fit, options) : "") + answer_text(fit, style);
  return fit.remedies.plans.empty()
             ? text
             : text + "\n" + ranking_text(fit.remedies, *fit.neediest, kMostRemedies, style);
}

}  // namespace vramtap::tools
