#include <charconv>
#include <deque>

#include "proto/trace/size.h"
#include "tools/cli/cards.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/environment.h"
#include "tools/cli/remedy_list.h"
#include "tools/compare/large_run.h"
#include "tools/output/json/json.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

uint64_t parse_batch(std::string_view text) {
  constexpr uint64_t kLargest = uint64_t{1} << 30;
  uint64_t batch = 0;
  if (std::from_chars(text.begin(), text.end(), batch).ptr != text.end() || batch == 0 ||
      batch > kLargest) {
    throw std::invalid_argument("'" + std::string(text) +
                                "' is not a batch size: write a whole number from 1, such as 16.");
  }
  return batch;
}

// Empty if the words are plain runs. A folder may well be named lr=3.
std::map<uint64_t, std::string> labelled_runs(const std::vector<std::string>& words) {
  std::map<uint64_t, std::string> runs;
  for (const std::string& word : words) {
    std::error_code ignored;
    if (const size_t sign = word.find('=');
        sign != std::string::npos && !std::filesystem::exists(word, ignored) &&
        !runs.try_emplace(parse_batch(word.substr(0, sign)), with_home(word.substr(sign + 1)))
             .second) {
      throw std::invalid_argument("two runs have the batch size " + word.substr(0, sign) +
                                  ". Give runs of different sizes.");
    }
  }
  if (!runs.empty() && (runs.size() < 2 || runs.size() != words.size())) {
    throw std::invalid_argument(
        "scaling takes two or more runs, each with its batch size, as in: vramtap fit 8=small "
        "16=large");
  }
  return runs;
}

std::optional<Target> target_of(const FitOptions& options) {
  if (const auto card = parse_option("--gpu", options.gpu, parse_card)) {
    return card->row != nullptr ? Target{Target::Source::kNamedCard, card->bytes, card->bytes}
                                : Target::card_of(card->bytes);
  }
  const auto free = parse_option("--free", options.free, parse_capacity);
  return free ? std::optional(Target{Target::Source::kGiven, *free}) : std::nullopt;
}

}  // namespace

int fit(const FitOptions& options) {
  const std::optional<Target> target = target_of(options);
  const std::optional<uint64_t> batch = parse_option("--batch", options.batch, parse_batch);
  const std::map<uint64_t, std::string> labelled = labelled_runs(options.runs);
  const Remedies with = parse_remedies(options.with);
  if (!with.empty() && (!labelled.empty() || options.runs.size() > 1)) {
    throw std::invalid_argument(
        "--with takes one run, and its remedies have commas between them, as in: vramtap fit RUN "
        "--with bf16,lora");
  }
  if (labelled.empty() && (batch || options.runs.size() > 1)) {
    throw std::invalid_argument(
        "give one run, or for --batch two or more with their sizes, as in: vramtap fit 8=small "
        "16=large --batch 64");
  }
  const OnTrial progress = [](uint64_t cap) {
    show_progress([&] { return "replaying in " + bytes_text(cap); });
  };
  std::deque<Run> runs;
  std::map<uint64_t, Report> reports;
  const auto load = [&](uint64_t size, const std::vector<std::string>& paths) {
    const bool is_largest = labelled.empty() || size == labelled.rbegin()->first;
    reports.emplace(size,
                    build_report(runs.emplace_back(load_run_to_judge(paths)), options.selection,
                                 is_largest ? ReplayDepth::kFit : ReplayDepth::kNone, progress));
  };
  for (const auto& [size, path] : labelled) {
    load(size, {path});
  }
  Survey survey(options.selection);
  if (labelled.empty() && with.empty()) {
    runs.push_back(load_run_to_judge(runs_to_judge(options.runs, options.json), survey.loader(0)));
    reports.emplace(0, report_to_fit(runs.back(), survey, target, progress));
  } else if (labelled.empty()) {
    load(0, runs_to_judge(options.runs, options.json));
  }
  const Fit result = !with.empty()      ? fit_with(reports.begin()->second, target, with)
                     : labelled.empty() ? fit_run(reports.begin()->second, target)
                                        : fit_batches(reports, target, batch, progress);

  const TextOptions style{.colour = stdout_takes_colour()};
  if (options.json) {
    print_result(fit_json(result));
  } else if (const auto alone = neediest_alone(runs.back(), *result.report, options.selection)) {
    Fit shown = result;
    shown.report = &*alone;
    print_result((result.refusal.empty() ? replayed_text(*result.report) : "") +
                 fit_text(shown, style));
  } else {
    print_result(fit_text(result, style));
  }
  return result.fits == false ? kFailed : result.is_judged() ? 0 : kNothingToJudge;
}

}  // namespace vramtap::tools::cli
