// One wording() for each cause of an OOM, and one hint_text() for each file in diagnose/hints.
#include <cmath>

#include "tools/attribute/frameworks/pools.h"
#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

// The factor is rounded up, since shrinking by less would not do.
std::string shrink_text(uint64_t request, uint64_t room) {
  if (room == 0 || request <= room) {
    return "It has to be smaller";
  }
  const double factor = static_cast<double>(request) / static_cast<double>(room);
  const double rounded = factor < 10 ? std::ceil(factor * 10) / 10 : std::ceil(factor);
  return format("To fit in the {} that was left, it must shrink {:.{}f} times or more",
                bytes_text(room), rounded, factor < 10 ? 1 : 0);
}

std::string_view part_text(Part part) { return part.is_most ? "Most of it" : "The largest part"; }

std::string hint_text(const SmallerRequest& hint) {
  return "This one request is larger than all that is in use. " +
         shrink_text(hint.request, hint.room) + ": work in chunks, or lower the batch size.";
}

std::string hint_text(const NoForeach& /*hint*/) {
  return "It failed in an optimizer step that makes its temporaries for all weights at once. Give "
         "the optimizer foreach=False, which makes them for one at a time.";
}

std::string hint_text(const SmallerBatch& hint) {
  return hint.can_checkpoint
             ? format("{} is activations: lower the batch size, or checkpoint {}.",
                      part_text(hint.batch),
                      hint.method ? function_text(*hint.method) : "the model's blocks")
             : format(
                   "{} is activations and intermediate results: lower the batch size or the "
                   "sequence length.",
                   part_text(hint.batch));
}

std::string hint_text(const FreeDead& hint) {
  return format(
      "{} of what was held had gone unused, which is enough for this request. The finding below "
      "says how to free it.",
      bytes_text(hint.bytes));
}

std::string hint_text(const FreeUnneeded& /*hint*/) {
  return "Free what is no longer needed, starting with the largest sites; --at oom lists those "
         "alive then.";
}

std::string hint_text(const SmallerModel& hint) {
  const std::string_view batch =
      hint.batch_is_small ? ", so a smaller batch will not help much" : "";
  return hint.is_mostly_training_state
             ? format(
                   "{} is weights, gradients and optimizer state{}. Shard them (FSDP), use an "
                   "8-bit optimizer, or train fewer weights (LoRA).",
                   part_text(hint.model), batch)
             : format(
                   "{} is the weights{}{}. Load them in fewer bits, or spread them over more GPUs.",
                   part_text(hint.model), hint.is_trained ? " and their training state" : "",
                   batch);
}

// Empty where remedies were predicted, which say more.
std::string any_hint_text(const Hint& hint, const Verdict& verdict) {
  return verdict.has_remedies ? ""
                              : std::visit([](const auto& kind) { return hint_text(kind); }, hint);
}

// Starts with a space, unless it is empty.
std::string useless_settings_text(const Verdict& verdict) {
  using Useless = Verdict::SettingsAreUseless;
  return verdict.settings_are_useless == Useless::kBySums
             ? " It would not fit even with nothing cached, so allocator settings would not have "
               "helped."
         : verdict.settings_are_useless == Useless::kByReplay
             ? " In a replay, none of the allocator settings that were tried gets past this "
               "request."
             : "";
}

Advice wording(const Oversized& /*cause*/, const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  return {account.cap
              ? format("This one request is more than the whole limit of {} that the job has set.",
                       bytes_text(*account.cap))
              : format("This one request is more than the whole card can give: {} {}.",
                       account.is_of_snapshot ? "PyTorch could use" : "the card has",
                       bytes_text(account.total)),
          format("{}. Check that its {} is the one you meant; if it is, work in chunks.",
                 shrink_text(account.request, account.room),
                 verdict.failure.shape != nullptr ? "shape" : "size")};
}

Advice wording(const GrewUntilOom& cause, const Verdict& /*verdict*/) {
  return wording_at_oom(cause);
}

Advice wording(const Retained& cause, const Verdict& /*verdict*/) {
  return {kept_text(cause.kept), release_text(cause.kept)};
}

Advice wording(const Fragmentation& cause, const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  if (cause.is_in_private_pools) {
    return {format("{} was cached for CUDA graphs or private pools, which nothing else may use.",
                   bytes_text(account.cached_for_graphs)),
            "Give all graphs the same pool=, capture the largest first, and delete those that are "
            "done."};
  }
  const uint64_t piece = account.largest_free_block.value_or(0);
  const std::string largest =
      !account.largest_free_block ? ""
      : piece < account.request && bytes_text(piece) == bytes_text(account.request)
          ? format(", the largest {} too small", bytes_text(account.request - piece))
          : ", the largest " + bytes_text(piece);
  return {format("There was room, but in pieces: {} was cached{}, and a segment cannot be given "
                 "back while any block in it is alive.",
                 bytes_text(account.cached), largest),
          "Make the long-lived tensors before the large ones, and keep them on one stream." +
              (cause.fit_could_try_settings ? " vramtap fit tries other allocator settings."
                                            : useless_settings_text(verdict))};
}

Advice wording(const OtherPool& /*cause*/, const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  return {
      format(
          "{} held {} in a pool of its own, which this request cannot use. {}",
          pool_text(account.largest_other_pool), bytes_text(account.largest_other_pool_bytes),
          account.other_pool_is_opaque ? "How much of it was in use is not seen." : "It was idle."),
      std::string(framework_of(account.largest_other_pool).to_give_back)};
}

Advice wording(const OtherProcess& cause, const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const std::string others = bytes_text(account.other_processes);
  if (cause.is_hidden) {
    return {format("This process had {} of the card's {}{}. The rest is too much to be its own "
                   "overhead, so other processes that cannot be seen from here must hold it.",
                   bytes_text(account.this_process()), bytes_text(account.total),
                   account.other_processes != 0 ? ", and those that can be seen " + others : ""),
            "Use another GPU. If this is a container, vramtap status or nvidia-smi outside the "
            "container shows who they are."};
  }
  return {format("Other processes held {} of the card's {}, which left this one {}.", others,
                 bytes_text(account.total),
                 bytes_text(account.this_process() + account.free.value_or(0))),
          format("Use another GPU, or stop {}. vramtap status shows who holds each card now.",
                 cause.to_stop != nullptr ? holder_text(*cause.to_stop) + " if it is yours"
                                          : "those that are yours")};
}

Advice wording(const PoolLimit& cause, const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  return {
      format(
          "The card had {} free. The pool refused by itself, at {}{}, without asking the driver.",
          bytes_text(account.free.value_or(0)), bytes_text(account.reserved),
          account.cap ? " and with a limit of " + bytes_text(*account.cap) : ""),
      format(fmt::runtime(framework_of(account.pool).to_raise_limit),
             fmt::arg("variable", cause.variable)) +
          (cause.hint && !verdict.has_remedies
               ? " Or use less. " + any_hint_text(*cause.hint, verdict)
               : "")};
}

Advice wording(const Capacity& cause, const Verdict& verdict) {
  const std::optional<uint64_t>& free = verdict.account.free;
  const std::string fullness =
      !free ? "The request was refused; how much was free is unknown."
            : format("The card {} {} free.", cause.is_full ? "was full:" : "had only",
                     bytes_text(*free));
  return {fullness + useless_settings_text(verdict), any_hint_text(cause.hint, verdict)};
}

}  // namespace

Advice advise(const OomCause& cause, const Verdict& verdict, const std::string& directory) {
  Advice advice = std::visit([&](const auto& kind) { return wording(kind, verdict); }, cause.kind);
  const bool is_fragmentation = std::holds_alternative<Fragmentation>(cause.kind);
  if (const std::optional<SettingsWhatIf>& setting = cause.saving_setting) {
    const char* link =
        std::holds_alternative<Capacity>(cause.kind) ? " Or use less. " : " Otherwise: ";
    advice.remedy =
        format("Set {}: replayed with that, the run gets past this request, and needs {} free.{}",
               setting_text(setting->settings), required_text(setting->required),
               is_fragmentation || advice.remedy.empty() ? "" : link + advice.remedy);
  }
  if (const auto* grew = std::get_if<GrewUntilOom>(&cause.kind);
      grew != nullptr && grew->leak.place != nullptr) {
    advice.evidence = {"What grew: " + leak_place_text(grew->leak, directory)};
  } else if (is_fragmentation) {
    for (const LargestLine& line : verdict.account.pinned_by) {
      advice.evidence.push_back(format("Pinned by {} in {}: {}", bytes_text(line.bytes),
                                       count_text(line.blocks.size(), "block", "blocks"),
                                       place_text(line.place(), line.shape(), directory)));
    }
  }
  if (&cause == &verdict.causes.front()) {
    std::ranges::transform(verdict.largest, std::back_inserter(advice.evidence), kept_text);
  }
  return advice;
}

}  // namespace vramtap::tools
