// Nothing from a trace is put into the HTML itself. It all travels compressed, in base64, and the
// scripts set it as text.
#include "tools/output/html/page.h"

#include "tools/output/export/formats.h"
#include "tools/output/html/parts.h"
#include "tools/output/text/changes.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

extern "C" const char vramtap_page_d3[], vramtap_page_script[], vramtap_page_style[];

namespace vramtap::tools {
namespace {

constexpr size_t kMostDevices = 16;
constexpr size_t kMostSentences = 20;

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view some = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t index = 0; index < some.size(); ++index) {
      bits |= uint32_t{static_cast<uint8_t>(some[index])} << (16 - 8 * index);
    }
    for (size_t index = 0; index < 4; ++index) {
      text += index <= some.size() ? kDigits[bits >> (18 - 6 * index) & 63] : '=';
    }
  }
  return text;
}

std::string html_of(Json data, std::vector<std::string> warnings) {
  if (warnings.size() > kMostSentences) {
    const size_t rest = warnings.size() - kMostSentences;
    warnings.resize(kMostSentences);
    warnings.push_back(format("There are {} more of these; --json has them.", rest));
  }
  data["warnings"] = list(warnings, printable);
  data["categories"] = list(kCategories, [](const CategoryRow& row) -> Json {
    return {{"name", row.name}, {"meaning", row.meaning}};
  });
  return format(
      R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>vramtap</title>
<style>{}</style>
</head>
<body>
<noscript>This report needs JavaScript. It uses no network.</noscript>
<main id="page"></main>
<svg class="patterns" aria-hidden="true">
<pattern id="hatch" patternTransform='rotate(45)' patternUnits="userSpaceOnUse"
         width="6" height="6">
<rect width="6" height="6"/><rect width="1.5" height="6"/>
</pattern>
</svg>
<div id="tip" role="tooltip" hidden></div>
<script id="data" type="application/gzip">{}</script>
<script>/* d3: Copyright Mike Bostock, under the BSD 3-clause licence */
{}</script>
<script>{}</script>
</body>
</html>
)",
      vramtap_page_style,
      base64(gzipped(data.dump(-1, ' ', false, Json::error_handler_t::replace))), vramtap_page_d3,
      vramtap_page_script);
}

Json device_json(const DeviceReport& device, size_t shares, bool with_maps) {
  Json json = summary_json(device);
  json["history"] = timeline_json(device, shares, with_maps);
  return json;
}

std::string left_out_text(size_t all) {
  return format(
      "This page has {} of {} processes and devices. Choose others with --rank, --pid or --device.",
      kMostDevices, all);
}

}  // namespace

std::string report_html(const Report& report, const RunOverview& overview) {
  std::vector<std::string> warnings;
  warnings.reserve(report.problems.size() + 1);
  for (const std::string& problem : report.problems) {
    warnings.push_back("Left out: " + problem);
  }
  Devices devices = devices_of(report);
  const Trace* first = devices.empty() ? nullptr : &first_to_show(report, overview);
  const auto weight = [&](const DeviceReport* device) {
    return std::tuple(&device->trace == first, device->verdict.has_value(),
                      device->allocated_peak());
  };
  if (devices.size() > kMostDevices) {
    warnings.insert(warnings.begin(), left_out_text(devices.size()));
    std::ranges::stable_sort(devices, std::greater(), weight);
    devices.resize(kMostDevices);
  }
  return html_of(
      {{"sides", list(devices,
                      [&](const auto* device) {
                        Json json = device_json(*device, devices.size(), true);
                        json["remedies"] = remedies_section_json(*device, devices.size());
                        return json;
                      })},
       {"first", std::ranges::max_element(devices, {}, weight) - devices.begin()},
       {"survey", report.processes.size() > 1 ? overview_text(report, overview, false, {})
                                              : missing_ranks_warning(report.ranks, {})}},
      warnings);
}

std::string diff_html(const Diff& diff, const std::optional<GateResult>& gate) {
  std::vector<std::string> warnings = diff_warnings(diff);
  for (const auto& [devices, run] :
       {std::pair(&diff.only_before, "earlier"), {&diff.only_after, "later"}}) {
    for (const DeviceReport* device : *devices) {
      warnings.push_back(format("Only in the {} run: {}, with a peak of {}.", run,
                                process_device_text(*device),
                                bytes_text(device->allocated_peak())));
    }
  }
  std::vector<const PairDiff*> pairs = pointers_to(diff.pairs);
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const PairDiff* pair) { return size_of_change(pair->allocated()); });
  if (pairs.size() > kMostDevices) {
    warnings.insert(warnings.begin(), left_out_text(pairs.size()));
    pairs.resize(kMostDevices);
  }
  const auto pair_json = [&](const PairDiff* pair) -> Json {
    return {{"before", device_json(pair->before, 2 * pairs.size(), false)},
            {"after", device_json(pair->after, 2 * pairs.size(), false)},
            {"changes", changes_json(*pair)}};
  };
  return html_of(
      {{"pairs", list(pairs, pair_json)}, {"survey", gate ? gate_text(*gate, &diff, {}) : ""}},
      warnings);
}

}  // namespace vramtap::tools
