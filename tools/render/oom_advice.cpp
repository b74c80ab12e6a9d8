#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tools/analysis/frameworks.h"
#include "tools/render/advice.h"
#include "tools/render/growth_text.h"
#include "tools/render/names.h"
#include "tools/render/need.h"
#include "tools/render/words.h"

namespace vramtap::render {
namespace {

using analysis::CardAccount;
using analysis::Category;
using analysis::Finding;
using analysis::Verdict;
using Kind = analysis::FindingKind;
using fmt::format;

// Rounded up: shrinking by less would not do.
std::string shrink_text(const Verdict& verdict) {
  const uint64_t request = verdict.failure.facts->size();
  const uint64_t room = verdict.room;
  if (room == 0 || request <= room) {
    return "It has to be smaller";
  }
  const double factor = static_cast<double>(request) / static_cast<double>(room);
  const double rounded = factor < 10 ? std::ceil(factor * 10) / 10 : std::ceil(factor);
  return format("To fit in the {} that was left, it must shrink {:.{}f} times", bytes_text(room),
                rounded, factor < 10 ? 1 : 0);
}

std::string remedy_for_use(const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const uint64_t request = verdict.failure.facts->size();
  if (request > account.in_use) {
    return "This one request is larger than all that is in use. " + shrink_text(verdict) +
           ": work in chunks, or lower the batch size.";
  }
  const analysis::Place& failed = *verdict.failure.place;
  if (failed.activity.role == analysis::Role::kOptimizer &&
      failed.origin.op.starts_with("_foreach")) {
    return "It failed in an optimizer step that makes its temporaries for all weights at once. "
           "Give the optimizer foreach=False, which makes them for one at a time.";
  }
  const analysis::Categories& parts = account.categories;
  const uint64_t passing = parts[Category::kActivations] + parts[Category::kTemporaries];
  const uint64_t training = parts[Category::kGradients] + parts[Category::kOptimizer];
  const uint64_t weights = parts[Category::kParameters];
  const uint64_t rest = account.in_use - passing - training - weights;
  const auto lead = [&](uint64_t bytes) {
    return bytes > account.in_use / 2 ? "Most of it" : "The largest part";
  };
  if (passing >= std::max(training + weights, rest) && passing != 0) {
    const analysis::Place* largest = verdict.largest_activations;
    if (largest == nullptr || !largest->stack.records_graph) {
      return format(
          "{} is activations and intermediate results: lower the batch size or the sequence "
          "length.",
          lead(passing));
    }
    const analysis::Origin& origin = largest->origin;
    const std::optional<analysis::Frame>& inner = origin.library ? origin.library : origin.user;
    const bool has_name = inner && inner->function.ends_with("forward");
    return format("{} is activations: lower the batch size, or checkpoint {}.", lead(passing),
                  has_name ? function_text(*inner) : "the model's blocks");
  }
  if (rest >= training + weights) {
    return "Free what is no longer needed, starting with the largest sites; --at oom lists those "
           "alive then.";
  }
  const std::string_view batch =
      passing < account.in_use / 5 ? ", so a smaller batch will not help much" : "";
  return training > weights / 2
             ? format(
                   "{} is weights, gradients and optimizer state{}. Shard them (FSDP), use an "
                   "8-bit optimizer, or train fewer weights (LoRA).",
                   lead(training + weights), batch)
             : format(
                   "{} is the weights{}{}. Load them in fewer bits, or spread them over more GPUs.",
                   lead(training + weights), training != 0 ? " and their training state" : "",
                   batch);
}

std::string fullness_text(const CardAccount& account) {
  if (!account.free) {
    return "The request was refused; how much was free is unknown.";
  }
  return format(*account.free <= account.total / 10 ? fmt::runtime("The card was full: {} free.")
                                                    : fmt::runtime("The card had only {} free."),
                bytes_text(*account.free));
}

// Null unless the run was replayed in the room that it had.
const analysis::WhatIf* best_setting(const Verdict& verdict) {
  return verdict.what_ifs && !verdict.what_ifs->empty() && verdict.what_ifs->front().averts_oom
             ? &verdict.what_ifs->front()
             : nullptr;
}

// A setting is recommended only where the replay has it serve the request. Else empty.
std::string saving_setting_text(const Verdict& verdict) {
  const analysis::WhatIf* best = best_setting(verdict);
  return best != nullptr && best->averts_oom == true
             ? format(
                   "Set {}: replayed with that, the run gets past this request, and needs {} free.",
                   setting_text(best->settings), required_text(best->required))
             : "";
}

// With a space before it. Empty if nothing shows that the settings are innocent.
std::string useless_settings_text(const Verdict& verdict) {
  if (verdict.account.pool != "pytorch") {
    return "";
  }
  if (!verdict.fits_if_packed) {
    return " It would not fit even with nothing cached, so allocator settings would not have "
           "helped.";
  }
  const analysis::WhatIf* best = best_setting(verdict);
  return best != nullptr && best->averts_oom == false
             ? " In a replay, none of the allocator settings that were tried gets past this "
               "request."
             : "";
}

std::string remedy_for_pieces(const Verdict& verdict) {
  const bool could_replay =
      !verdict.what_ifs && verdict.account.largest_free_block && verdict.account.pool == "pytorch";
  return "Make the long-lived tensors before the large ones, and keep them on one stream." +
         (could_replay ? " vramtap fit tries other allocator settings."
                       : useless_settings_text(verdict));
}

Advice oversized(const Verdict& verdict) {
  return {"oom.oversized",
          verdict.cap
              ? format("This one request is more than the whole limit of {} that the job has set.",
                       bytes_text(*verdict.cap))
              : format("This one request is more than the whole card can give: the card has {}.",
                       bytes_text(verdict.account.total)),
          shrink_text(verdict) +
              (verdict.failure.shape != nullptr
                   ? ". Check that its shape is the one you meant; if it is, work in chunks."
                   : ". Check that its size is the one you meant; if it is, work in chunks.")};
}

// People set a limit on purpose, so raising it is not all that is said.
Advice limit(const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const std::string raise =
      format(fmt::runtime(analysis::framework_of(account.pool).to_raise_limit),
             fmt::arg("variable", verdict.limit_variable));
  return {
      "oom.limit",
      format(
          "The card had {} free. The pool refused by itself, at {}{}, without asking the driver.",
          bytes_text(account.free.value_or(0)), bytes_text(account.reserved),
          verdict.cap ? " and with a limit of " + bytes_text(*verdict.cap) : ""),
      verdict.causes.size() > 1 ? raise : raise + " Or use less. " + remedy_for_use(verdict)};
}

Advice fragmentation(const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const uint64_t request = verdict.failure.facts->size();
  const uint64_t piece = account.largest_free_block.value_or(0);
  const std::string largest =
      !account.largest_free_block ? ""
      : piece < request && bytes_text(piece) == bytes_text(request)
          ? format(", the largest {} too small", bytes_text(request - piece))
          : ", the largest " + bytes_text(piece);
  Advice advice{"oom.fragmentation",
                format("There was room, but in pieces: {} was cached{}, and a segment cannot be "
                       "given back while any block in it is alive.",
                       bytes_text(account.cached), largest),
                remedy_for_pieces(verdict)};
  if (account.cached_for_graphs > account.cached / 2) {
    advice.message =
        format("{} was cached for CUDA graphs or private pools, which nothing else may use.",
               bytes_text(account.cached_for_graphs));
    advice.remedy =
        "Give all graphs the same pool=, capture the largest first, and delete those that are "
        "done.";
  }
  return advice;
}

Advice other_pool(const CardAccount& account) {
  const std::string_view pool = account.largest_other_pool;
  return {"oom.other_pool",
          format("{} held {} in a pool of its own, which this request cannot use. {}",
                 pool_text(pool), bytes_text(account.largest_other_pool_bytes),
                 account.other_pool_is_opaque ? "How much of it was in use is not seen."
                                              : "It was idle."),
          std::string(analysis::framework_of(pool).to_give_back)};
}

Advice other_process(const Verdict& verdict) {
  const CardAccount& account = verdict.account;
  const uint64_t own =
      account.in_use + account.cached + account.other_pools + account.overhead.value_or(0);
  if (account.others == nullptr || account.others->holders().empty() ||
      account.hidden_processes() > account.other_processes) {
    const std::string seen =
        account.other_processes != 0
            ? format(", and those that can be seen {}", bytes_text(account.other_processes))
            : "";
    return {"oom.other_process",
            format("This process had {} of the card's {}{}. The rest is too much to be its own "
                   "overhead, so other processes that cannot be seen from here must hold it.",
                   bytes_text(own), bytes_text(account.total), seen),
            "Use another GPU. If this is a container, vramtap status or nvidia-smi outside the "
            "container shows who they are."};
  }
  const pb::Holder& largest = account.others->holders(0);
  const bool would_do = largest.bytes() + account.free.value_or(0) >= verdict.failure.facts->size();
  return {"oom.other_process",
          format("Other processes held {} of the card's {}, which left this one {}.",
                 bytes_text(account.other_processes), bytes_text(account.total),
                 bytes_text(own + account.free.value_or(0))),
          format("Use another GPU, or stop {}. vramtap status shows who holds each card now.",
                 would_do ? holder_text(largest) + " if it is yours" : "those that are yours")};
}

Advice advise_on_cause(const Finding& cause, const Verdict& verdict) {
  switch (cause.kind) {
    case Kind::kOomOversized:
      return oversized(verdict);
    case Kind::kOomLimit:
      return limit(verdict);
    case Kind::kOomGrowth:
      return oom_growth_advice(cause);
    case Kind::kOomFragmentation:
      return fragmentation(verdict);
    case Kind::kOomOtherPool:
      return other_pool(verdict.account);
    case Kind::kOomOtherProcess:
      return other_process(verdict);
    default:
      return {"oom.capacity", fullness_text(verdict.account) + useless_settings_text(verdict),
              remedy_for_use(verdict)};
  }
}

}  // namespace

Advice advise(const Finding& cause, const Verdict& verdict) {
  Advice advice = advise_on_cause(cause, verdict);
  // It is told once. It would only put off the end of a job that leaks.
  const bool has_fragmentation =
      std::ranges::count(verdict.causes, Kind::kOomFragmentation, &Finding::kind) != 0;
  const bool tells_setting = has_fragmentation ? cause.kind == Kind::kOomFragmentation
                                               : cause.kind == verdict.causes.front().kind &&
                                                     cause.kind != Kind::kOomGrowth;
  if (const std::string setting = saving_setting_text(verdict); tells_setting && !setting.empty()) {
    const char* link = cause.kind == Kind::kOomCapacity ? " Or use less. " : " Otherwise: ";
    advice.remedy = has_fragmentation ? setting : setting + link + advice.remedy;
  }
  return advice;
}

}  // namespace vramtap::render
