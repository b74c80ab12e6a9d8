#include <algorithm>

#include "tools/output/text/changes.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

// If one line of a helper function has both gained and lost, this names the caller of each.
std::string caller_text(const ChangedLine& line, const std::vector<ChangedLine>& all,
                        const PairDiff& pair) {
  const SiteChange& site = *line.sites.front();
  const std::vector<Frame>& path = site.shown.place->origin.path;
  for (const ChangedLine& other : all) {
    const std::vector<Frame>& rival = other.sites.front()->shown.place->origin.path;
    const auto [fork, rival_fork] = std::ranges::mismatch(path, rival);
    if ((line.delta > 0) != (other.delta > 0) && fork != path.begin() && fork != path.end() &&
        rival_fork != rival.end()) {
      return ", via " + file_and_line(*fork, directory_of(site, pair));
    }
  }
  return "";
}

std::string changed_lines_text(const PairDiff& pair, int64_t change, size_t top) {
  std::vector<ChangedLine> lines = fold(pair);
  const size_t shown = rows_to_show(lines.size(), top);
  // What explains the change comes before what offsets it.
  std::ranges::stable_partition(std::span(lines).first(shown), [&](const ChangedLine& line) {
    return (line.delta > 0) == (change >= 0);
  });
  Rows rows;
  int64_t rest = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    const ChangedLine& line = lines[index];
    if (index >= shown) {
      rest = sum_of_changes(rest, line.delta);
      continue;
    }
    const SiteChange& site = *line.sites.front();
    const Origin& origin = site.shown.place->origin;
    const std::optional<Frame> frame = line_of(origin);
    rows.push_back({signed_bytes_text(line.delta),
                    frame ? file_and_line(*frame, directory_of(site, pair)) : "(no line)",
                    frame ? function_text(*frame) : "",
                    excerpt(label_of(origin), 56) + caller_text(line, lines, pair)});
    rows.push_back({"", how_text(line)});
  }
  if (shown < lines.size()) {
    rows.push_back({signed_bytes_text(rest), format("{} more sites", lines.size() - shown)});
  }
  return table(rows, "rlll");
}

std::string changed_paths_text(const PairDiff& pair, const TextOptions& options) {
  for (const DeviceReport* device : {&pair.before, &pair.after}) {
    if (!device->has_census()) {
      return no_census_text(*device);
    }
  }
  const bool by_module = options.by == Grouping::kModule;
  const std::vector<PathChange>& changes = by_module ? pair.modules : pair.retainers;
  const size_t shown = rows_to_show(changes.size(), options.top);
  Rows rows;
  for (const PathChange& change : std::span(changes).first(shown)) {
    rows.push_back({signed_bytes_text(change.delta()), bytes_text(change.before), "→",
                    bytes_text(change.after),
                    !change.path.empty() ? path_text(change.path)
                    : by_module          ? "outside all modules"
                                         : "no known retainer"});
  }
  int64_t rest = 0;
  for (const PathChange& change : std::span(changes).subspan(shown)) {
    rest = sum_of_changes(rest, change.delta());
  }
  if (shown < changes.size()) {
    rows.push_back(
        {signed_bytes_text(rest), "", "", "", format("{} more", changes.size() - shown)});
  }
  return table(rows, "rrlrl");
}

std::vector<std::string> change_row(std::string_view name, uint64_t before, uint64_t after) {
  const int64_t delta = change_in(before, after);
  const double percent =
      100 * static_cast<double>(delta) / static_cast<double>(std::max<uint64_t>(before, 1));
  return {
      std::string(name), bytes_text(before), bytes_text(after), signed_bytes_text(delta),
      before == 0 || std::abs(percent) < 0.05 || percent >= 1e4 ? "" : format("{:+.1f}%", percent)};
}

std::string changed_figures_text(const PairDiff& pair) {
  const pb::DeviceSummary& before = pair.before.figures;
  const pb::DeviceSummary& after = pair.after.figures;
  Rows rows = {{"peak", "before", "after", "change"},
               change_row("allocated", before.allocated().peak(), after.allocated().peak())};
  const auto& earlier = pair.before.categories.bytes;
  const auto& later = pair.after.categories.bytes;
  for (size_t index = 0; index < earlier.size(); ++index) {
    const bool is_all =
        earlier[index] == before.allocated().peak() && later[index] == after.allocated().peak();
    const bool shows = size_of_change(change_in(earlier[index], later[index])) >
                       size_of_change(pair.allocated()) / 10000;
    if (shows && !is_all) {
      rows.push_back(
          change_row("  " + std::string(kCategories[index].name), earlier[index], later[index]));
    }
  }
  rows.push_back(change_row("reserved", before.reserved().peak(), after.reserved().peak()));
  const auto footprint = [](const pb::DeviceSummary& figures) {
    return figures.has_footprint() ? bytes_text(figures.footprint().peak()) : "unknown";
  };
  rows.push_back(
      before.has_footprint() && after.has_footprint()
          ? change_row("footprint", before.footprint().peak(), after.footprint().peak())
          : std::vector<std::string>{"footprint", footprint(before), footprint(after), "unknown"});
  return table(rows, "lrrrr");
}

std::string pair_text(const PairDiff& pair, const TextOptions& options) {
  const Style style{.colour = options.colour};
  std::string text = style.bold("vramtap diff · " + cut_to(command_text(pair.after.process()), 56));
  text += rank_suffix(pair.after.process());
  if (!pair.before.trace.is_snapshot() && !pair.after.trace.is_snapshot()) {
    text += format(" · pid {} → {}", pair.before.process().pid(), pair.after.process().pid());
  }
  text += "\n" + device_text(pair.after) + "\n";
  text += circumstances_text(pair) + "\n" + changed_figures_text(pair) + "\n";
  text += pair.sites.empty() ? "No site changed.\n"
                             : style.bold("Changed at the peak") + "\n" +
                                   (options.by == Grouping::kLine
                                        ? changed_lines_text(pair, pair.allocated(), options.top)
                                        : changed_paths_text(pair, options));
  return text + style.section("Changed regions", changed_regions_text(pair, options.top));
}

std::string pairs_text(const Diff& diff, const TextOptions& options) {
  const auto [pairs, shown] = pairs_to_show(diff);
  std::string text;
  for (size_t index = 0; index < shown; ++index) {
    text += (index == 0 ? "" : "\n") + pair_text(*pairs[index], options);
  }
  Rows rows;
  const size_t listed = shown + rows_to_show(pairs.size() - shown, options.top);
  for (size_t index = shown; index < listed; ++index) {
    const PairDiff& pair = *pairs[index];
    rows.push_back(change_row(process_device_text(pair.after), pair.before.allocated_peak(),
                              pair.after.allocated_peak()));
  }
  if (listed < pairs.size()) {
    rows.push_back({format("{} more", pairs.size() - listed)});
  }
  return rows.empty()
             ? text
             : text + "\nThe others' allocated peaks (--rank or --pid shows one in full)\n" +
                   table(rows, "lrrrr");
}

std::string interval_pair_text(const PairDiff& pair, const Report& from, const Report& to,
                               const TextOptions& options) {
  const Style style{.colour = options.colour};
  const auto when = [&](const Report& report, const DeviceReport& device) {
    const std::string words = instant_text(report.at, device.trace.is_running());
    return report.at.kind == ReportedInstant::kTime
               ? words
               : format("{} ({})", words, time_text(device.trace, device.chosen->time()));
  };
  const pb::Snapshot& before = *pair.before.chosen;
  const pb::Snapshot& after = *pair.after.chosen;
  Rows rows = {{"", "from", "to", "change"},
               change_row("allocated", before.allocated(), after.allocated()),
               change_row("reserved", before.reserved(), after.reserved())};
  std::string text = style.bold("vramtap diff · " + cut_to(command_text(pair.after.process()), 56));
  text += format("{}{}\n{}\n  from: {}\n  to:   {}\n\n{}", rank_suffix(pair.after.process()),
                 pid_suffix(pair.after.process()), device_text(pair.after), when(from, pair.before),
                 when(to, pair.after), table(rows, "lrrrr"));
  if (pair.sites.empty()) {
    return text + "\nNo line changed.\n";
  }
  return text + style.section("Changed",
                              options.by == Grouping::kLine
                                  ? changed_lines_text(pair, pair.between_instants(), options.top)
                                  : changed_paths_text(pair, options));
}

std::string unpaired_text(const Devices& devices, const char* heading, size_t top) {
  Rows rows;
  const size_t shown = rows_to_show(devices.size(), top);
  for (const DeviceReport* device : std::span(devices).first(shown)) {
    rows.push_back({bytes_text(device->allocated_peak()), process_device_text(*device),
                    cut_to(command_text(device->process()), 56)});
  }
  if (shown < devices.size()) {
    rows.push_back({"", format("{} more", devices.size() - shown)});
  }
  return rows.empty() ? "" : format("\n{}\n", heading) + table(rows, "rll");
}

void add_warnings(const Report& report, const char* run, std::vector<std::string>& warnings) {
  for (const std::string& problem : report.problems) {
    warnings.push_back(format("Left out of the {} run: {}", run, problem));
  }
  for (const ProcessReport& process : report.processes) {
    const std::string who = format("The {} run, {}: ", run, process_text(process.trace));
    if (process.dry) {
      warnings.push_back(who + dry_headline(*process.dry));
    }
    for (const std::string& warning : warnings_of(process.trace)) {
      warnings.push_back(who + warning);
    }
    for (const DeviceReport& device : process.devices) {
      if (device.died_of_oom()) {
        warnings.push_back(who + "It ran out of memory, so its peak is only as far as it got.");
      }
      if (device.allocated_is_upper_bound()) {
        warnings.push_back(
            who + "A pool's use is not seen, so all that it reserved counts as allocated.");
      }
    }
  }
}

}  // namespace

std::vector<std::string> diff_warnings(const Diff& diff) {
  std::vector<std::string> warnings;
  add_warnings(*diff.before, "earlier", warnings);
  add_warnings(*diff.after, "later", warnings);
  return warnings;
}

std::array<std::string, 2> values_of(const Difference& difference, const PairDiff& pair) {
  const auto command = [](const DeviceReport& device) {
    return format("{}", fmt::join(device.process().command(), " "));
  };
  switch (difference.what) {
    case Difference::What::kGpu:
      return {card_text(pair.before), card_text(pair.after)};
    case Difference::What::kCommand:
      return {command(pair.before), command(pair.after)};
    default:
      return {std::string(difference.before), std::string(difference.after)};
  }
}

std::string interval_text(const Interval& interval, const Report& from, const Report& to,
                          const TextOptions& options) {
  std::vector<const PairDiff*> pairs = pointers_to(interval.pairs);
  std::ranges::stable_sort(pairs, std::greater(), &PairDiff::between_instants);
  constexpr size_t kMostShown = 4;
  const size_t shown = pairs.size() <= kMostShown ? pairs.size() : 1;
  std::string text;
  for (const PairDiff* pair : std::span(pairs).first(shown)) {
    text += text.empty() ? "" : "\n";
    for (const std::string& warning : warnings_of(pair->after.trace)) {
      text += warning_text(warning, {.colour = options.colour});
    }
    text += interval_pair_text(*pair, from, to, options);
  }
  if (shown < pairs.size()) {
    text += format("\nOf {} devices, this one grew most. --rank or --pid shows another.\n",
                   pairs.size());
  }
  if (pairs.empty()) {
    text = "There is nothing to compare: no device got to both instants.\n";
  }
  return missing_ranks_warning(to.ranks, {.colour = options.colour}) + text +
         unpaired_text(interval.left_out, "Left out, for not getting to both instants",
                       options.top);
}

std::string diff_text(const Diff& diff, const TextOptions& options) {
  std::string text;
  for (const std::string& warning : diff_warnings(diff)) {
    text += warning_text(warning, {.colour = options.colour});
  }
  text += text.empty() ? "" : "\n";
  text += diff.pairs.empty() ? "There is nothing to compare: a run has recorded no GPU memory.\n"
                             : pairs_text(diff, options);
  return text + unpaired_text(diff.only_before, "Only in the earlier run", options.top) +
         unpaired_text(diff.only_after, "Only in the later run", options.top);
}

}  // namespace vramtap::tools
