#include <algorithm>

#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

constexpr size_t kMostRows = 16;
constexpr size_t kRowsOfMany = 4;

std::string who_text(const Trace& trace) {
  const pb::Process& facts = trace.process();
  if (trace.is_snapshot()) {
    return process_text(trace);
  }
  return facts.has_rank() ? format("rank {} on {}", facts.rank(), excerpt(facts.host(), 32))
                          : format("pid {}", facts.pid());
}

std::string devices_table(Devices devices, bool shows_current) {
  const size_t shown = devices.size() <= kMostRows ? devices.size() : kRowsOfMany;
  if (shown < devices.size()) {
    std::ranges::stable_sort(devices, std::greater(), &DeviceReport::allocated_peak);
  }
  const bool are_snapshots = std::ranges::all_of(
      devices, [](const DeviceReport* one) { return one->trace.is_snapshot(); });
  Rows rows = {{"rank", are_snapshots ? "file" : "host", are_snapshots ? "" : "pid", "GPU",
                shows_current ? "now" : "", "allocated", "reserved", "footprint", ""}};
  for (const DeviceReport* device : std::span(devices).first(shown)) {
    const pb::DeviceSummary& figures = device->figures;
    const pb::Device& card = device->card();
    const pb::Process& process = device->process();
    const bool is_snapshot = device->trace.is_snapshot();
    rows.push_back({process.has_rank() ? std::to_string(process.rank()) : "-",
                    is_snapshot ? cut_to(command_text(process), 32) : excerpt(process.host(), 20),
                    is_snapshot ? "" : std::to_string(process.pid()),
                    card.has_index() ? std::to_string(card.index())
                    : is_snapshot    ? std::to_string(figures.ordinal())
                                     : "?",
                    shows_current ? bytes_text(figures.allocated().current()) : "",
                    bytes_text(device->allocated_peak()), bytes_text(figures.reserved().peak()),
                    figures.has_footprint() ? bytes_text(figures.footprint().peak()) : "unknown",
                    end_text(device->trace) + (device->verdict ? ", OOM" : "")});
  }
  return table(rows, "rlrrrrrrl") +
         (shown == devices.size()
              ? ""
              : format("  and {} more, which allocated {} to {}\n", devices.size() - shown,
                       bytes_text(devices.back()->allocated_peak()),
                       bytes_text(devices[shown]->allocated_peak())));
}

std::string shared_gpus_text(const RunOverview& overview, const Style& style) {
  std::vector<const Gpu*> shared = pointers_to(overview.gpus);
  std::erase_if(shared, [](const Gpu* gpu) { return gpu->devices.size() < 2; });
  std::ranges::stable_sort(shared, std::greater(), [](const Gpu* gpu) {
    return gpu->peak.footprint.value_or(gpu->peak.reserved);
  });
  const size_t shown = rows_to_show(shared.size(), 2);
  Rows rows;
  for (const Gpu* gpu : std::span(shared).first(shown)) {
    const DeviceReport* device = gpu->devices.front();
    rows.push_back(
        {format("{} on {}", device_number_text(*device), excerpt(device->process().host(), 20)),
         format("{} processes", gpu->devices.size()),
         format("{}allocated {}, reserved {}, footprint {}", gpu->peak.is_exact ? "" : "at most: ",
                bytes_text(gpu->peak.allocated), bytes_text(gpu->peak.reserved),
                gpu->peak.footprint ? bytes_text(*gpu->peak.footprint) : "unknown")});
  }
  if (shown < shared.size()) {
    rows.push_back({format("{} more", shared.size() - shown)});
  }
  return style.section("Combined peaks of shared GPUs", table(rows, "lrl"));
}

std::string outlier_text(const PairDiff& pair) {
  std::string text = format("Stands out: {} allocated {} more than the median, rank {}.",
                            who_text(pair.after.trace), bytes_text(pair.allocated()),
                            pair.before.process().rank());
  const auto gain = std::ranges::max_element(pair.sites, {}, &SiteChange::delta);
  if (gain != pair.sites.end()) {
    text +=
        format(" The largest part is {}: {}", bytes_text(gain->delta()),
               place_text(gain->shown.place, gain->shown.shape, pair.after.process().directory()));
  }
  return wrapped(text);
}

std::string failure_text(const FirstFailure& failure) {
  return wrapped(format("First to fail: {}, {} at {}{}.", who_text(*failure.trace),
                        failure.is_oom ? "out of memory" : end_text(*failure.trace),
                        time_text(*failure.trace, failure.time),
                        failure.others != 0 ? format("; {} more after it", failure.others) : ""));
}

}  // namespace

std::string missing_ranks_text(const Ranks& ranks) {
  std::vector<std::string> stretches;
  uint64_t count = 0;
  for (const auto& [first, last] : ranks.missing) {
    count += last - first + 1;
    if (stretches.size() < 6) {
      stretches.push_back(first == last ? std::to_string(first) : format("{}-{}", first, last));
    }
  }
  return format(
      "{} missing ({}{}): a rank leaves no trace here if it ends before it "
      "uses CUDA, or writes to another folder.",
      count_text(count, "rank is", "ranks are"), fmt::join(stretches, ", "),
      stretches.size() < ranks.missing.size() ? ", …" : "");
}

std::string missing_ranks_warning(const Ranks& ranks, const Style& style) {
  return ranks.missing.empty() ? "" : warning_text(missing_ranks_text(ranks), style);
}

std::string overview_text(const Report& report, const RunOverview& overview, bool shows_current,
                          const Style& style) {
  std::string text =
      style.bold("vramtap · " + count_text(report.processes.size(), "process", "processes"));
  text += report.ranks.count != 0 ? " · " + count_text(report.ranks.count, "rank", "ranks") : "";
  // Snapshots do not say which host or card they are from.
  const auto is_snapshot = [](const ProcessReport& one) { return one.trace.is_snapshot(); };
  text += std::ranges::any_of(report.processes, is_snapshot)
              ? "\n"
              : format(" · {} on {}\n", count_text(overview.gpus.size(), "GPU", "GPUs"),
                       count_text(overview.hosts, "host", "hosts"));
  text += missing_ranks_warning(report.ranks, style);
  text += overview.first_failure ? style.paint("1;31", failure_text(*overview.first_failure)) : "";
  text += overview.outlier ? outlier_text(*overview.outlier) : "";
  return text + "\n" + devices_table(devices_of(report), shows_current) +
         shared_gpus_text(overview, style);
}

std::string replayed_text(const Report& report) {
  Devices others = devices_of(report);
  const auto is_replayed = [](const DeviceReport* device) { return device->need.is_replayed; };
  std::string text = format("Of {} processes and devices, {} replayed.", others.size(),
                            count_text(std::ranges::count_if(others, is_replayed), "was", "were"));
  if (!std::ranges::all_of(others, is_replayed)) {
    text += " The others are judged by the bounds on their needs.";
  }
  std::erase_if(others, [](const DeviceReport* one) { return !one->catalog().is_trimmed(); });
  if (!others.empty()) {
    const DeviceReport& next = *std::ranges::max(
        others, {}, [](const DeviceReport* one) { return one->need.required.bytes(); });
    text += format(" Of those not shown below, {} has the highest figure: {}.",
                   process_device_text(next), required_text(next.need.required));
  }
  return wrapped(text + " --rank or --pid shows any in full.") + "\n";
}

std::string elsewhere_text(const Report& report, const Trace& shown, Style style) {
  struct Topic {
    const Trace* first;
    std::string text;
    std::set<const Trace*> processes;
  };
  std::map<std::string, Topic> topics;
  for (const ProcessReport& process : report.processes) {
    style.directory = process.trace.process().directory();
    const auto note = [&](const std::string& key, auto words) {
      const auto [entry, is_new] = topics.try_emplace(key, Topic{&process.trace});
      entry->second.text = is_new ? words() : entry->second.text;
      entry->second.processes.insert(&process.trace);
    };
    for (const std::string& warning : warnings_of(process.trace)) {
      std::string key = warning;
      std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
      note(" " + key, [&] { return warning_text(warning, style) + "\n"; });
    }
    for (const DeviceReport& device : process.devices) {
      for (const Finding& finding : device.findings) {
        note(format("{:04}", std::visit([](const auto& kind) { return kind.kRank; }, finding)),
             [&] { return findings_text({finding}, style); });
      }
      // The first process of each kind of finding is never trimmed.
      for (const int kind : device.trimmed_findings) {
        note(format("{:04}", kind), [] { return std::string(); });
      }
    }
  }
  std::erase_if(topics, [&](const auto& entry) { return entry.second.processes.contains(&shown); });
  std::string text;
  size_t left = rows_to_show(topics.size(), 2);
  for (const auto& [key, topic] : topics) {
    if (left-- == 0) {
      return text + "There is more in other processes; --json has it all.\n\n";
    }
    text +=
        format("In {}{}:\n{}", who_text(*topic.first),
               topic.processes.size() > 1 ? format(" and {} more", topic.processes.size() - 1) : "",
               topic.text);
  }
  return text;
}

}  // namespace vramtap::tools
