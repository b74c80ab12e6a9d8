#include "tools/output/text/explanation.h"

#include "tools/output/text/advice.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

// As PyTorch's error gives it, so that the user can match the two.
std::string request_text(uint64_t bytes) {
  constexpr uint64_t kGiB = uint64_t{1} << 30;
  return bytes >= kGiB ? format("{:.2f} GiB", static_cast<double>(bytes) / kGiB)
                       : bytes_text(bytes);
}

std::string use_text(const CardAccount& account) {
  std::vector<std::string> parts;
  for (const auto& [category, name, meaning] : account.categories.largest_first()) {
    if (parts.size() < 3 && account.categories[category] >= account.in_use / 100) {
      parts.push_back(format("{} {}", name, bytes_text(account.categories[category])));
    }
  }
  return account.categories[Category::kOther] == account.in_use
             ? ""
             : format("{}", fmt::join(parts, ", "));
}

std::string others_text(const pb::Card& card) {
  std::vector<std::string> names;
  for (const pb::Holder& holder : card.holders()) {
    if (names.size() < 2) {
      names.push_back(holder_text(holder));
    }
  }
  return format("{}{}", fmt::join(names, ", "),
                card.holders_size() > 2 ? format(" and {} more", card.holders_size() - 2) : "");
}

std::string account_text(const CardAccount& account) {
  Rows rows;
  for (const AccountRow& row : account_rows(account)) {
    rows.push_back({row.name,
                    row.bytes ? (row.is_negative ? "-" : "") + bytes_text(*row.bytes) : "unknown",
                    row.remark});
  }
  return table(rows, "lrl", "    ");
}

std::string further_leaks_text(const std::vector<const Leak*>& leaks, const Style& style) {
  constexpr size_t kMostListed = 8;
  if (leaks.empty()) {
    return "";
  }
  const size_t shown = rows_to_show(leaks.size(), kMostListed);
  std::string text = style.paint("1;33", "Memory also grows on these lines.") + "\n";
  for (const Leak* finding : std::span(leaks).first(shown)) {
    const std::string kept =
        finding->kept_by ? ", kept by " + path_text(finding->kept_by->path) : "";
    text += paragraph(
        format("{}{}: {}", pace_text(*finding), kept, leak_place_text(*finding, style.directory)));
  }
  if (shown < leaks.size()) {
    text += paragraph(format("And on {} more, which --json names.", leaks.size() - shown));
  }
  return text + "\n";
}

}  // namespace

std::string oom_headline(const Failure& failure) {
  return format("Out of memory at {}, {}{}", time_text(*failure.trace, failure.facts->time()),
                failure.facts->size() == 0 ? "making its CUDA context"
                                           : "asking for " + request_text(failure.facts->size()),
                failure.outcome == Outcome::kCaught ? " (the job caught it)" : "");
}

std::string request_place_text(const Failure& failure, const std::string& directory) {
  const std::string place = place_text(failure.place, failure.shape, directory);
  return failure.module.empty() ? place : format("{} ({})", place, path_text(failure.module));
}

std::vector<AccountRow> account_rows(const CardAccount& account) {
  std::vector<AccountRow> rows = {{"in use", account.in_use, use_text(account)}};
  if (account.cached != 0) {
    rows.push_back({"cached", account.cached,
                    account.largest_free_block
                        ? "largest free block " + bytes_text(*account.largest_free_block)
                        : ""});
  }
  if (account.other_pools != 0) {
    rows.push_back({"other pools", account.other_pools, pool_text(account.largest_other_pool)});
  }
  if (account.is_of_snapshot) {
    rows.push_back({"free", account.free});
    rows.push_back({"the rest", std::nullopt, "CUDA's overhead, other libraries, other processes"});
    return rows;
  }
  rows.push_back({"CUDA overhead", account.overhead,
                  "outside all allocations: context, kernels and the like"});
  if (account.others == nullptr) {
    rows.push_back({"other processes", std::nullopt, "NVML did not show this process"});
  } else if (!account.others->holders().empty()) {
    rows.push_back({"other processes", account.other_processes, others_text(*account.others)});
  }
  rows.push_back({"free", account.free});
  if (const auto rest = size_of_change(account.unaccounted); rest > account.total / 200) {
    const bool is_known = account.overhead && account.others != nullptr && account.free;
    rows.push_back({"the rest", rest,
                    is_known ? "the card changed as it was read, or has unseen users"
                             : "what is unknown above, together",
                    account.unaccounted < 0});
  }
  rows.push_back({"the card", account.total});
  return rows;
}

std::vector<std::string> postscripts_of(const Verdict& verdict) {
  std::vector<std::string> sentences;
  if (verdict.is_simulated) {
    sentences.emplace_back("The card's size was set by --limit.");
  }
  if (const CardAccount& account = verdict.account;
      account.is_of_snapshot && account.free && !account.is_capped) {
    sentences.push_back(
        format("PyTorch could use {} of the card. If the card is much larger, the rest was held by "
               "something that a snapshot does not show.",
               bytes_text(account.total)));
  }
  if (verdict.could_spill) {
    sentences.emplace_back("To measure the whole need, run it again with: vramtap run --spill");
  }
  return sentences;
}

std::string verdict_text(const Verdict& verdict, const Style& style) {
  const Failure& failure = verdict.failure;
  std::string text =
      style.paint(failure.outcome == Outcome::kCaught ? "1" : "1;31", oom_headline(failure)) + "\n";
  text += paragraph(request_place_text(failure, style.directory));
  for (const OomCause& cause : verdict.causes) {
    const Advice advice = advise(cause, verdict, style.directory);
    const bool is_main = &cause == &verdict.causes.front();
    text += paragraph((is_main ? "" : "Also: ") + advice.message);
    text += is_main ? account_text(verdict.account) : "";
    for (const std::string& sentence : advice.evidence) {
      text += paragraph(sentence);
    }
    text += paragraph(advice.remedy);
  }
  for (const std::string& sentence : postscripts_of(verdict)) {
    text += paragraph(sentence);
  }
  return text + "\n";
}

std::string findings_text(const std::vector<Finding>& findings, const Style& style) {
  std::string text;
  std::vector<const Leak*> further;
  for (const Finding& finding : findings) {
    // The largest leak is told in full, here or in the verdict. Each other one takes a row.
    const auto* leak = std::get_if<Leak>(&finding);
    if (leak != nullptr && !leak->total && leak->form != Leak::Form::kOverhead) {
      further.push_back(leak);
      continue;
    }
    text += leak == nullptr ? further_leaks_text(std::exchange(further, {}), style) : "";
    const Advice advice = advise(finding, style.directory);
    text += style.paint("1;33", wrapped(advice.message));
    for (const std::string& evidence : advice.evidence) {
      text += paragraph(evidence);
    }
    text += paragraph(advice.remedy) + "\n";
  }
  return text + further_leaks_text(further, style);
}

std::string warning_text(const std::string& sentence, const Style& style) {
  return style.paint("33", wrapped(printable(sentence)));
}

std::string sites_text(const std::vector<Site>& sites, size_t top, const Style& style) {
  const std::vector<Line> lines = lines_of(sites);
  const size_t shown = rows_to_show(lines.size(), top);
  uint64_t total = 0;
  for (const Line& line : lines) {
    total += line.bytes;
  }
  const auto share = [&](uint64_t bytes) { return percent_text(bytes, total); };
  Rows rows;
  uint64_t rest = 0;
  for (const Line& line : lines) {
    if (rows.size() == shown) {
      rest += line.bytes;
      continue;
    }
    rows.push_back({bytes_text(line.bytes), share(line.bytes), format("{}×", line.count),
                    line.frame ? file_and_line(*line.frame, style.directory) : "(no line)",
                    line.frame ? function_text(*line.frame) : "", excerpt(line.called, 56)});
  }
  if (shown < lines.size()) {
    rows.push_back(
        {bytes_text(rest), share(rest), "", format("{} more sites", lines.size() - shown)});
  }
  return table(rows, "rrrlll");
}

std::string categories_text(const Categories& categories) {
  const uint64_t total = categories.total();
  if (categories[Category::kOther] > total / 10 * 9) {
    return "\n";
  }
  const auto present = categories.largest_first();
  if (present.size() == 1) {
    return format(", all in the category {}\n", present.front().name);
  }
  Rows rows;
  for (const auto& [category, name, meaning] : present) {
    rows.push_back({bytes_text(categories[category]), percent_text(categories[category], total),
                    std::string(name), std::string(meaning)});
  }
  return "\n" + table(rows, "rrll") + "\n";
}

std::string steps_text(const DeviceReport& device) {
  const std::optional<Steps>& steps = device.steps;
  if (!steps) {
    return "";
  }
  const uint64_t pace = growth_per_step(device.growth, *steps);
  // Growth is told by its finding. Here it is only repeated where it is this loop's.
  const std::string growth = pace != 0 ? format(", growing by {} a step", bytes_text(pace))
                             : device.growth.is_steady() && device.growth.has_loop &&
                                     steps->count() >= kWarmUpSteps + kFewestStepsForGrowth
                                 ? ", no steady growth"
                                 : "";
  if (device.trace.lacks_start()) {
    return format("  {} {} were recorded{}\n", steps->count(),
                  steps->by_backward ? "training steps" : "steps", growth);
  }
  return format("  {} {}: warm-up peak {}, steady peak {}{}\n", steps->count(),
                steps->by_backward ? "training steps" : "steps", bytes_text(steps->warmup_peak),
                bytes_text(steps->steady_peak), growth);
}

}  // namespace vramtap::tools
