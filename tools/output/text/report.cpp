#include <algorithm>
#include <array>
#include <map>

#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/remedies.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

std::string sparkline(const pb::Timeline& timeline) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr int kColumns = 24;
  // A job spends its first seconds on imports.
  const std::vector<uint64_t> values(std::ranges::find_if(timeline.allocated(), std::identity()),
                                     timeline.allocated().end());
  const auto count = static_cast<int64_t>(values.size());
  const uint64_t highest = values.empty() ? 0 : *std::max_element(values.begin(), values.end());
  std::string bars;
  for (int column = 0; column < kColumns && highest != 0; ++column) {
    const int64_t from = column * count / kColumns;
    const int64_t to = std::max((column + 1) * count / kColumns, from + 1);
    const uint64_t high = *std::max_element(values.begin() + from, values.begin() + to);
    bars +=
        kBars[static_cast<size_t>(7 * (static_cast<double>(high) / static_cast<double>(highest)))];
  }
  return bars;
}

class ReportWriter {
 public:
  ReportWriter(const Report& report, const TextOptions& options)
      : report_(report), options_(options), style_{.colour = options.colour} {}

  std::string write(const RunOverview& overview) {
    const std::deque<ProcessReport>& processes = report_.processes;
    text_ = processes.size() > 1 ? overview_text(report_, overview, options_.is_live, style_)
                                 : missing_ranks_warning(report_.ranks, style_);
    if (processes.size() > kMostInFull) {
      const Trace& first = first_to_show(report_, overview);
      write_abridged(
          *std::ranges::find_if(processes, [&](const auto& one) { return &one.trace == &first; }));
    } else {
      for (const ProcessReport& process : processes) {
        text_ += text_.empty() ? "" : "\n";
        write_process(process);
      }
    }
    const size_t shown = rows_to_show(report_.problems.size(), 2);
    for (const std::string& problem : std::span(report_.problems).first(shown)) {
      text_ += "\n" + warning_text("Left out: " + problem, style_);
    }
    if (shown < report_.problems.size()) {
      text_ += warning_text(
          format("So were {} more files; --json names them.", report_.problems.size() - shown),
          style_);
    }
    if (options_.brief && !options_.verdict_only && !options_.is_live &&
        processes.size() <= kMostInFull) {
      text_ += format("\nMore: vramtap report {} --html report.html\n", shell_word(run_folder()));
    }
    return text_;
  }

 private:
  static constexpr size_t kMostInFull = 2;

  void write_abridged(const ProcessReport& process) {
    text_ += "\n" + (options_.is_live ? "" : elsewhere_text(report_, process.trace, style_));
    options_.brief = true;
    options_.top = options_.top_of_many;
    is_abridged_ = true;
    write_process(process);
    const pb::Process& facts = process.trace.process();
    if (process.trace.is_snapshot()) {
      text_ +=
          format("\nOne in full: vramtap report {}\n", shell_word(process.trace.path.string()));
      return;
    }
    text_ += format("\nOne in full: vramtap report {} {} {}\n", shell_word(run_folder()),
                    facts.has_rank() ? "--rank" : "--pid",
                    facts.has_rank() ? facts.rank() : facts.pid());
  }

  [[nodiscard]] std::string run_folder() const {
    const Trace& first = report_.processes.front().trace;
    if (first.is_snapshot() && report_.processes.size() == 1) {
      return first.path;
    }
    std::error_code error;
    const std::filesystem::path folder = std::filesystem::absolute(first.path, error).parent_path();
    const std::string near = std::filesystem::proximate(folder, error);
    return error || near.starts_with("..") || near.starts_with('-') ? folder.string() : near;
  }

  void write_process(const ProcessReport& report) {
    const Trace& trace = report.trace;
    const pb::Process& process = trace.process();
    style_.directory = process.directory();
    is_running_ = trace.is_running() && report_.at.kind == ReportedInstant::kExit;
    text_ += style_.bold("vramtap · " + cut_to(command_text(process), 56)) + rank_suffix(process);
    text_ += format("{} · {} · {}\n", pid_suffix(process), length_text(trace), end_text(trace));
    for (const std::string& sentence : warnings_of(trace)) {
      const bool is_obvious =
          options_.is_live && sentence.find("still running") != std::string::npos;
      text_ += options_.verdict_only || is_obvious ? "" : warning_text(sentence, style_);
    }
    if (report.devices.empty()) {
      text_ += "No GPU memory was recorded.\n";
    }
    for (const DeviceReport& device : report.devices) {
      text_ += (&device == &report.devices.front() ? "" : "\n") + device_text(device) + "\n\n";
      text_ += device.verdict ? verdict_text(*device.verdict, style_) : "";
      text_ += cures_text(
          device, options_.brief || options_.verdict_only ? kRemediesInBrief : 2 * kRemediesInBrief,
          style_);
      if (options_.verdict_only || (is_abridged_ && device.verdict)) {
        continue;
      }
      text_ += findings_text(device.findings, style_);
      if (!is_abridged_ || options_.is_live) {
        write_figures(device);
      }
      text_ += steps_text(device);
      if (device.dry != nullptr && !options_.is_live) {
        text_ += "\n" + dry_text(device, options_.top, style_);
      }
      if (!options_.brief) {
        write_pools(trace.catalog, device);
        write_marks(trace, device);
      }
      text_ += is_abridged_ ? "" : style_.section("Regions", regions_text(device, options_.top));
      write_sites(device);
      if (!options_.brief) {
        constexpr size_t kMostShown = 6;
        const size_t top = std::min(options_.top, kMostShown);
        text_ += style_.section("Of that, not in use", unused_text(device, top, style_.directory));
        text_ += style_.section("Of that, the running jitted call's",
                                jitted_call_text(device, style_.directory));
        write_direct_uses(device);
        text_ += style_.section("Calls that raised CUDA's overhead",
                                overhead_text(device, top, style_.directory));
        if (!device.remedies.is_needed &&
            std::ranges::any_of(device.remedies.plans, &Plan::saves_much)) {
          text_ += "\n" + ranking_text(device.remedies, device, kRemediesInBrief, style_);
        }
      }
    }
  }

  void write_figures(const DeviceReport& device) {
    const pb::DeviceSummary& figures = device.figures;
    Rows rows = {{"", "peak", "current"}};
    const auto add = [&](const char* name, const pb::Figure& figure, const std::string& remark) {
      rows.push_back({name, bytes_text(figure.peak()), bytes_text(figure.current()), remark});
    };
    add("allocated", figures.allocated(),
        sparkline(figures.timeline()) +
            (device.allocated_is_upper_bound()    ? "  at most: a pool's use is not seen"
             : device.trace.has_estimated_peaks() ? "  the peak is an estimate"
             : device.trace.lacks_start()         ? "  the peak is a lower bound"
                                                  : ""));
    add("reserved", figures.reserved(), "obtained from the driver, cache included");
    if (figures.has_footprint()) {
      add("footprint", figures.footprint(),
          format("as nvidia-smi shows it; now {} of CUDA overhead", bytes_text(device.overhead())));
    } else {
      rows.push_back(
          {"footprint", "unknown", "unknown", std::string(why_no_footprint(device.trace))});
    }
    const std::tuple<const char*, const pb::Figure&, const char*> others[] = {
        {"spilled", figures.spilled(), "the part of reserved that --spill put in host memory"},
        {"unmapped", figures.unmapped(), "blocks whose memory was taken away, not in the totals"},
        {"pinned", figures.pinned(), "host memory, not in the totals"},
        {"managed", figures.managed(), "moves between host and GPU, not in the totals"},
        {"imported", figures.imported(), "another owner's, not in the totals"}};
    for (const auto& [name, figure, remark] : others) {
      if (figure.peak() >= 1024) {  // PyTorch pins a few bytes for every .item()
        add(name, figure, remark);
      }
    }
    text_ += table(rows, "lrrl") +
             (!options_.is_live && (figures.reserved().peak() != 0 || device.verdict)
                  ? need_line(device.need, style_.directory)
                  : "");
  }

  void write_pools(const Catalog& catalog, const DeviceReport& device) {
    Rows rows = {{"", "allocated", "reserved"}};
    for (const pb::PoolSummary& figures : device.figures.pools()) {
      const pb::Pool& pool = catalog.pool(figures.id());
      const auto detail = static_cast<Detail>(pool.detail());
      std::vector<std::string> remarks;
      if (const uint32_t outer = figures.has_inside() ? figures.inside() : pool.parent();
          outer != 0) {
        remarks.push_back("inside " + printable(catalog.pool(outer).name()));
      } else if (figures.has_inside()) {
        remarks.emplace_back("inside a direct allocation");
      }
      if (detail != Detail::kBlocks) {
        remarks.emplace_back(detail == Detail::kTotals ? "totals only" : "reserved only");
      }
      if (figures.pending().peak() != 0) {
        remarks.push_back(format("up to {} freed but waiting for a stream",
                                 bytes_text(figures.pending().peak())));
      }
      rows.push_back(
          {printable(pool.name()),
           detail == Detail::kReserved ? "unknown" : bytes_text(figures.allocated().peak()),
           bytes_text(figures.reserved().peak()), format("{}", fmt::join(remarks, "; "))});
    }
    text_ += style_.section("Peaks of pools", rows.size() > 1 ? table(rows, "lrrl") : "");
  }

  void write_marks(const Trace& trace, const DeviceReport& device) {
    const auto& marks = trace.summary.marks();
    const size_t shown = std::min<size_t>(marks.size(), options_.top);
    Rows rows;
    for (auto mark = marks.end() - static_cast<int>(shown); mark != marks.end(); ++mark) {
      const auto level =
          std::ranges::find(mark->allocated(), device.figures.ordinal(), &pb::Level::device);
      rows.push_back({duration_text(mark->time()),
                      bytes_text(level != mark->allocated().end() ? level->bytes() : 0),
                      excerpt(trace.catalog.mark_name(mark->name()), 64)});
    }
    if (!rows.empty()) {
      const uint64_t count = trace.summary.mark_count();
      text_ += "\n" + style_.bold("Allocated at marks") +
               (shown < count ? format(" (the last {} of {})\n", shown, count) : "\n") +
               table(rows, "rrl");
    }
  }

  void write_direct_uses(const DeviceReport& device) {
    const std::vector<DirectUse> uses = direct_uses_of(device.sites);
    Rows rows;
    for (const DirectUse& use : uses) {
      rows.push_back({bytes_text(use.bytes), format("{}×", use.count),
                      use.library.empty() ? "the program itself" : excerpt(use.library, 56)});
    }
    if (uses.size() > 1 || (uses.size() == 1 && !uses.front().library.empty())) {
      text_ += style_.section("Of that, straight from the driver", table(rows, "rrl"));
    }
  }

  void write_largest_retainers(const DeviceReport& device) {
    constexpr size_t kMostShown = 5;
    if (options_.brief && !options_.is_live) {
      for (const KeptGroup& kept : device.large_variables) {
        text_ += device.verdict || !device.findings.empty() ? "" : paragraph(kept_text(kept));
      }
      return;
    }
    if (device.retainers.empty()) {
      return;
    }
    const uint64_t census = device.trace.summary.censuses().last_time();
    text_ += "\n" + style_.bold("Kept by") +
             (is_running_ ? format(" (the latest census was at {})\n", duration_text(census))
                          : " (more: --by retainer, --by module)\n") +
             retainers_text(device, std::min(options_.top, kMostShown));
  }

  void write_sites(const DeviceReport& device) {
    if (device.chosen == nullptr) {
      text_ += report_.at.kind >= ReportedInstant::kTime ? "\nThis process did not get that far.\n"
               : report_.at.is_in_events() ? "\nThis process has no such mark or region.\n"
                                           : "\nThis device never ran out of memory.\n";
      return;
    }
    const std::string instant = instant_text(report_.at, is_running_);
    if (device.sites.empty()) {
      text_ += format("\nNothing {} allocated {}.\n", is_running_ ? "is" : "was", instant);
      return;
    }
    text_ += (text_.ends_with("\n\n") ? "" : "\n") + style_.bold(format("Alive {}", instant));
    if (report_.at.kind != ReportedInstant::kTime) {
      text_ += format(" ({})", time_text(device.trace, device.chosen->time()));
    }
    text_ += categories_text(device.categories);
    if (options_.by == Grouping::kModule) {
      text_ += device.modules.empty() ? no_census_text(device) : modules_text(device, options_.top);
      return;
    }
    if (options_.by == Grouping::kRetainer) {
      text_ +=
          device.retainers.empty() ? no_census_text(device) : retainers_text(device, options_.top);
      return;
    }
    if (report_.at.kind != ReportedInstant::kRegion) {
      text_ += sites_text(device.sites, options_.top, style_);
      write_largest_retainers(device);
      return;
    }
    for (const auto& [sites, title] : {std::pair(&device.added_sites, "Made in the region"),
                                       {&device.earlier_sites, "From before it"}}) {
      text_ += sites->empty()
                   ? ""
                   : std::string(title) + "\n" + sites_text(*sites, options_.top, style_);
    }
  }

  const Report& report_;
  TextOptions options_;
  bool is_abridged_ = false;
  bool is_running_ = false;
  Style style_;
  std::string text_;
};

}  // namespace

std::string instant_text(const ChosenInstant& instant, bool is_running) {
  switch (instant.kind) {
    case ReportedInstant::kPeak:
      return "at the peak";
    case ReportedInstant::kOom:
      return "at the OOM";
    case ReportedInstant::kExit:
      return is_running ? "now" : "at the end";
    case ReportedInstant::kMark:
      return "at the mark " + printable(instant.name);
    case ReportedInstant::kRegion:
      return "at the peak of the region " + printable(instant.name);
    case ReportedInstant::kTime:
      return "at " + duration_text(instant.number);
    case ReportedInstant::kStep:
      return format("at the end of step {}", instant.number);
  }
  return "";
}

std::string report_text(const Report& report, const RunOverview& overview,
                        const TextOptions& options) {
  return ReportWriter(report, options).write(overview);
}

}  // namespace vramtap::tools
