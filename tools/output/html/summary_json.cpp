// All that the page says in words, so that it says what the text does.
#include "tools/output/html/parts.h"
#include "tools/output/text/advice.h"
#include "tools/output/text/changes.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

constexpr size_t kMostGuessedLines = 10;

constexpr size_t kMostRegions = 50;
constexpr size_t kMostSectionRows = 20;

Json advice_json(const Advice& advice) {
  return {{"message", advice.message}, {"evidence", advice.evidence}, {"remedy", advice.remedy}};
}

Json verdict_json(const Verdict& verdict, const std::string& directory) {
  const auto cause_json = [&](const OomCause& cause) {
    return advice_json(advise(cause, verdict, directory));
  };
  const auto row_json = [](const AccountRow& row) -> Json {
    const auto bytes = static_cast<double>(row.bytes.value_or(0));
    return {{"name", row.name},
            {"bytes", or_null(row.bytes.has_value(), row.is_negative ? -bytes : bytes)},
            {"remark", row.remark}};
  };
  return {{"headline", oom_headline(verdict.failure)},
          {"time", seconds(verdict.failure.facts->time())},
          {"place", request_place_text(verdict.failure, directory)},
          {"causes", list(verdict.causes, cause_json)},
          {"account", list(account_rows(verdict.account), row_json)},
          {"postscripts", postscripts_of(verdict)}};
}

Json figures_json(const DeviceReport& device) {
  const pb::DeviceSummary& figures = device.figures;
  Json json = {
      {"allocated", figures.allocated().peak()},
      {"reserved", figures.reserved().peak()},
      {"footprint", or_null(figures.has_footprint(), figures.footprint().peak())},
      {"total", device.card().total()},
      {"allocatedIs", device.allocated_is_upper_bound()    ? "at most: a pool's use is not seen"
                      : device.trace.has_estimated_peaks() ? "an estimate"
                      : device.trace.lacks_start()         ? "at least: the start was not recorded"
                                                           : "in use"},
      {"footprintIs",
       figures.has_footprint() ? "as nvidia-smi shows it" : why_no_footprint(device.trace)},
      {"need", required_text(device.need.required)}};
  const std::pair<const char*, const pb::Figure&> others[] = {{"spilled", figures.spilled()},
                                                              {"unmapped", figures.unmapped()},
                                                              {"pinned", figures.pinned()},
                                                              {"managed", figures.managed()},
                                                              {"imported", figures.imported()}};
  json["others"] = Json::array();
  for (const auto& [name, figure] : others) {
    if (figure.peak() >= kMiB) {
      json["others"].push_back(format("{} {}", bytes_text(figure.peak()), name));
    }
  }
  return json;
}

// The text report's sections on uses and overhead, without those that are empty.
Json sections_json(const DeviceReport& device, const std::string& directory) {
  const char* instant = device.chosen == &device.figures.at_peak() ? "the peak" : "the OOM";
  const std::pair<std::string, std::string> sections[] = {
      {format("Not in use at {}", instant), unused_text(device, kMostSectionRows, directory)},
      {format("The jitted call running at {}", instant), jitted_call_text(device, directory)},
      {"Calls that raised CUDA's overhead", overhead_text(device, kMostSectionRows, directory)}};
  Json json = Json::array();
  for (const auto& [title, text] : sections) {
    if (!text.empty()) {
      json.push_back({{"title", title}, {"text", text}});
    }
  }
  return json;
}

}  // namespace

Json summary_json(const DeviceReport& device) {
  const std::string& directory = device.process().directory();
  const auto finding_json = [&](const Finding& finding) {
    return advice_json(advise(finding, directory));
  };
  Json notes = Json::array();
  if (device.steps) {
    notes.push_back(steps_text(device));
  }
  if (device.need.card_sized) {
    notes.push_back(card_sized_text(*device.need.card_sized, directory));
  }
  std::vector<std::string> warnings = warnings_of(device.trace);
  if (device.dry != nullptr) {
    warnings.push_back(format("{}", fmt::join(dry_sentences(device, kMostGuessedLines), " ")));
  }
  return {{"label", process_device_text(device)},
          {"command", cut_to(command_text(device.process()), 300)},
          {"facts", Json::array({device_text(device), printable(device.process().host()),
                                 process_text(device.trace), length_text(device.trace),
                                 end_text(device.trace)})},
          {"warnings", list(warnings, printable)},
          {"figures", figures_json(device)},
          {"notes", notes},
          {"regions", regions_text(device, kMostRegions)},
          {"sections", sections_json(device, directory)},
          {"verdict", device.verdict ? verdict_json(*device.verdict, directory) : Json()},
          {"findings", list(device.findings, finding_json)}};
}

Json changes_json(const PairDiff& pair) {
  CallTree tree(true);
  for (const SiteChange& site : pair.sites) {
    if (site.after.example) {  // so that lines have their later numbers
      tree.add_folded(*site.shown.place, pair.after.process().directory());
    }
  }
  const auto line_of_changes = [&](const ChangedLine& line) {
    const SiteChange& first = *line.sites.front();
    Json json = line_json(*first.shown.place, directory_of(first, pair));
    json["delta"] = line.delta;
    json["how"] = how_text(line);
    json["category"] = first.shown.category;
    json["sites"] = list(line.sites, [&](const SiteChange* site) -> Json {
      const std::string& directory = directory_of(*site, pair);
      return {{"delta", site->delta()},
              {"folded", tree.add_folded(*site->shown.place, directory)},
              {"whole", tree.add_whole(*site->shown.place, directory)}};
    });
    return json;
  };
  Json json = {{"lines", list(fold(pair), line_of_changes)},
               {"regions", changed_regions_text(pair, kMostRegions)},
               {"circumstances", circumstances_text(pair)},
               {"categoriesBefore", pair.before.categories.bytes},
               {"categoriesAfter", pair.after.categories.bytes}};
  json["paths"] = path_weights_json(pair.modules, pair.retainers, tree);
  json["tree"] = tree.json();
  return json;
}

}  // namespace vramtap::tools
