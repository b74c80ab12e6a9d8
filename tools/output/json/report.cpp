#include "tools/output/json/findings.h"
#include "tools/output/json/json.h"
#include "tools/output/json/parts.h"
#include "tools/output/json/writer.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

Json figure_json(const pb::Figure& figure) {
  return {{"current", figure.current()},
          {"peak", figure.peak()},
          {"peak_time", seconds(figure.peak_time())}};
}

Json steps_json(const Steps& steps, uint64_t growth_per_step) {
  return {{"count", steps.count()},
          {"kind", steps.by_backward ? "backward" : "loop"},
          {"warmup_peak", steps.warmup_peak},
          {"steady_peak", steps.steady_peak},
          {"growth_per_step", growth_per_step}};
}

Json kept_json(const KeptGroup& kept) {
  return {{"path", kept.path},
          {"bytes", kept.bytes},
          {"count", kept.count},
          {"also", kept.also},
          {"inferred", kept.inferred},
          {"dead", kept.dead},
          {"idle", kept.idle},
          {"category", name_of(kept.category)},
          {"through_graph", kept.in_graphs != 0},
          {"view_ratio", or_null(kept.view_ratio != 0, kept.view_ratio)}};
}

Json modules_json(const std::vector<ModuleGroup>& groups) {
  std::vector<const ModuleGroup*> largest_first = pointers_to(groups);
  const auto bytes_of = [](const ModuleGroup* group) { return group->own.total(); };
  std::erase_if(largest_first, std::not_fn(bytes_of));
  std::ranges::stable_sort(largest_first, std::greater(), bytes_of);
  return list(largest_first, [&](const ModuleGroup* group) -> Json {
    return {{"path", group->path},
            {"bytes", bytes_of(group)},
            {"categories", categories_json(group->own)}};
  });
}

Json censuses_json(const pb::Censuses& censuses) {
  return {{"count", censuses.count()},
          {"last_time", or_null(censuses.count() != 0, seconds(censuses.last_time()))},
          {"pause", seconds(censuses.pause())},
          {"longest_pause", seconds(censuses.longest_pause())},
          {"cut_short", censuses.cut_short()}};
}

Json site_json(const Site& site) {
  Json json = {{"bytes", site.bytes},
               {"count", site.count},
               {"requested", optional_json(site.requested)},
               {"pool", text_or_null(site.pool)},
               {"private_pools",
                list(site.private_pools,
                     [](uint64_t pool) { return Json::array({pool >> 32, pool & UINT32_MAX}); })},
               {"category", name_of(site.category)},
               {"kept_by", retainer_json(site.retainer)},
               {"kept_by_inferred", site.retainer_is_inferred},
               {"module", text_or_null(site.module)},
               {"dead", site.dead},
               {"idle", site.idle},
               {"last_use", line_json(site.last_use)},
               {"streams", or_null(!site.streams.empty(), site.streams)}};
  add_place(json, site.place, site.shape);
  return json;
}

Json pool_json(const pb::PoolSummary& figures, const Catalog& catalog) {
  const pb::Pool& pool = catalog.pool(figures.id());
  const auto detail = static_cast<Detail>(pool.detail());
  return {
      {"name", pool.name()},
      {"parent",
       text_or_null(catalog.pool(figures.has_inside() ? figures.inside() : pool.parent()).name())},
      {"nested", figures.has_inside() || pool.parent() != 0},
      {"detail", detail == Detail::kBlocks   ? "blocks"
                 : detail == Detail::kTotals ? "totals"
                                             : "reserved"},
      {"allocated", or_null(detail != Detail::kReserved, figure_json(figures.allocated()))},
      {"reserved", figure_json(figures.reserved())},
      {"pending", or_null(figures.has_pending(), figure_json(figures.pending()))}};
}

Json direct_use_json(const DirectUse& use) {
  return {{"library", text_or_null(use.library)}, {"bytes", use.bytes}, {"count", use.count}};
}

Json mark_json(const pb::Mark& mark, const Catalog& catalog) {
  const auto level_json = [&](const pb::Level& level) -> Json {
    return {{"uuid", text_or_null(catalog.device(level.device()).uuid())},
            {"allocated", level.bytes()}};
  };
  return {{"name", catalog.mark_name(mark.name())},
          {"time", seconds(mark.time())},
          {"devices", list(mark.allocated(), level_json)}};
}

Json ranges_json(const DeviceReport& device) {
  const auto range = [](const pb::Figure& figure, const Margin& margin) -> Json {
    return {{"at_least", margin.lowest(figure.peak())},
            {"at_most", optional_json(margin.highest(figure.peak()))}};
  };
  const pb::DeviceSummary& figures = device.figures;
  return device.dry == nullptr
             ? Json()
             : Json{{"allocated", range(figures.allocated(), device.margins.allocated)},
                    {"reserved", range(figures.reserved(), device.margins.reserved)},
                    {"footprint", range(figures.footprint(), device.margins.footprint)}};
}

Json dead_json(const DeviceReport& device) {
  const UsageSums& usage = device.usage;
  return {
      {"bytes", usage.dead},
      {"idle", usage.idle},
      {"unknown", usage.unknown},
      {"by_rhythm", usage.has_rhythm_judgement},
      {"peak_if_freed", optional_json(device.peak_if_freed)},
      {"required_if_freed", device.need.if_freed ? required_json(*device.need.if_freed) : Json()}};
}

Json watched_json(const pb::DeviceSummary& figures) {
  const pb::Uses& uses = figures.uses();
  return {{"whole", is_watched_whole(figures)},
          {"stretches", uses.stretches()},
          {"time", seconds(uses.watched_time())},
          {"uses", uses.ticks()},
          {"opaque_launches", uses.unseen()}};
}

Json overhead_owner_json(const OverheadOwner& owner) {
  constexpr std::array kCauses = {"stack_limit", "limit", "code_load", "first_launch", "graph"};
  Json json = {{"cause", kCauses[static_cast<size_t>(owner.cause)]},
               {"bytes", owner.bytes},
               {"calls", owner.calls}};
  add_place(json, owner.place, nullptr);
  return json;
}

Json jitted_call_json(const JittedCall& call) {
  return {{"line", line_json(call.place)},
          {"inputs", call.inputs},
          {"outputs", call.outputs},
          {"temporaries", call.temporaries},
          {"donatable", call.donatable}};
}

const char* allocated_bound_of(const DeviceReport& report) {
  return report.allocated_is_upper_bound()                             ? "at_most"
         : report.dry != nullptr || report.trace.has_estimated_peaks() ? "estimate"
         : report.trace.lacks_start()                                  ? "at_least"
                                                                       : "exact";
}

// Without its sites.
Json device_json(const DeviceReport& report) {
  const Catalog& catalog = report.catalog();
  const pb::Device& device = report.card();
  const pb::DeviceSummary& figures = report.figures;
  return {
      {"index", or_null(device.has_index(), device.index())},
      {"cuda_ordinal", figures.ordinal()},
      {"uuid", text_or_null(device.uuid())},
      {"name", text_or_null(device.name())},
      {"total", or_null(device.total() != 0, device.total())},
      {"limited", device.limited()},
      {"allocations", figures.allocations()},
      {"frees", figures.frees()},
      {"allocated", figure_json(figures.allocated())},
      {"allocated_bound", allocated_bound_of(report)},
      {"reserved", figure_json(figures.reserved())},
      {"footprint", or_null(figures.has_footprint(), figure_json(figures.footprint()))},
      {"overhead", or_null(figures.has_footprint(), report.overhead())},
      {"overhead_owners", list(report.overhead_owners, overhead_owner_json)},
      {"required", required_json(report.need.required)},
      {"completed", completed_json(report)},
      {"remedies", remedies_json(report.remedies, &report)},
      {"ranges", ranges_json(report)},
      {"follows_card", card_sized_json(report.need)},
      {"spilled", figure_json(figures.spilled())},
      {"pinned", figure_json(figures.pinned())},
      {"managed", figure_json(figures.managed())},
      {"imported", figure_json(figures.imported())},
      {"unmapped", figure_json(figures.unmapped())},
      {"pools", list(figures.pools(), [&](const auto& pool) { return pool_json(pool, catalog); })},
      {"at", report.chosen == nullptr ? Json()
                                      : Json{{"time", seconds(report.chosen->time())},
                                             {"allocated", report.chosen->allocated()},
                                             {"reserved", report.chosen->reserved()}}},
      {"categories", report.chosen != nullptr ? categories_json(report.categories) : Json()},
      {"steps", report.steps
                    ? steps_json(*report.steps, growth_per_step(report.growth, *report.steps))
                    : Json()},
      {"dead", dead_json(report)},
      {"watched", watched_json(figures)},
      {"jitted_call", report.jitted_call ? jitted_call_json(*report.jitted_call) : Json()},
      {"regions", list(report.regions(), region_json)},
      {"added_sites", nullptr},
      {"direct", list(direct_uses_of(report.sites), direct_use_json)},
      {"retainers", list(report.retainers, kept_json)},
      {"modules", modules_json(report.modules)},
      {"sites", nullptr}};
}

// For a snapshot whose entries have only numbers.
void clear_times(Json& json) {
  for (const auto& [key, value] : json.items()) {
    if (key == "time" || key == "peak_time" || key == "duration") {
      value = nullptr;
    } else if (value.is_structured()) {
      clear_times(value);
    }
  }
}

Json with_true_times(Json json, const Trace& trace) {
  if (!trace.has_times()) {
    clear_times(json);
  }
  return json;
}

void write_device(const DeviceReport& report, std::optional<size_t> top, JsonWriter& out) {
  Json json = with_true_times(device_json(report), report.trace);
  std::map<std::string_view, std::function<void()>> writers;
  for (const auto& [key, all] :
       {std::pair("added_sites", std::span(report.added_sites)), {"sites", report.sites}}) {
    const auto listed = all.first(std::min(all.size(), top.value_or(all.size())));
    writers[key] = [&out, listed] {
      out.array(listed, [&](const Site& site) { out.value(site_json(site)); });
    };
    if (top) {
      uint64_t bytes = 0;
      for (const Site& site : all.subspan(listed.size())) {
        bytes += site.bytes;
      }
      json["left_out"][key] = {{"count", all.size() - listed.size()}, {"bytes", bytes}};
    }
  }
  out.object(json, writers);
}

Json failure_json(const Failure& report, const Catalog& catalog) {
  const pb::Failure& failure = *report.facts;
  const pb::Device& device = catalog.device(failure.device());
  Json json = {{"time", seconds(failure.time())},
               {"device", or_null(device.has_index(), device.index())},
               {"uuid", text_or_null(device.uuid())},
               {"bytes", failure.size()},
               {"source", failure.from_pool() ? "pool" : "driver"},
               {"oom", failure.is_oom()},
               {"module", text_or_null(report.module)},
               {"outcome", outcome_json(report.outcome)},
               {"pool", text_or_null(catalog.pool(failure.pool()).name())}};
  add_place(json, report.place, report.shape);
  return json;
}

Json end_json(const Trace& trace) {
  const pb::End& end = trace.summary.end();
  const char* how = end.how() == pb::End::EXIT     ? "exit"
                    : end.how() == pb::End::SIGNAL ? "signal"
                    : end.how() == pb::End::EXEC   ? "exec"
                    : trace.is_running()           ? "running"
                                                   : "unknown";
  return {
      {"how", how},
      {"code", or_null(end.how() == pb::End::EXIT || end.how() == pb::End::SIGNAL, end.code())}};
}

Json snapshot_json(const pb::Process& process) {
  const pb::SnapshotFile& file = process.snapshot();
  return or_null(process.has_snapshot(),
                 Json{{"entries", file.entries()},
                      {"has_times", file.has_times()},
                      {"has_frames", file.has_frames()},
                      {"begins_late", file.begins_late()},
                      {"consistent", !file.is_inconsistent() && !file.has_unknown_settings()}});
}

// Without its devices.
Json process_json(const ProcessReport& report) {
  const Trace& trace = report.trace;
  const Catalog& catalog = trace.catalog;
  const pb::Process& process = catalog.process();
  Json variables = Json::object();
  for (const pb::Variable& variable : process.variables()) {
    variables[variable.name()] = variable.value();
  }
  return {{"host", process.host()},
          {"pid", pid_json(process)},
          {"parent", process.parent()},
          {"rank", or_null(process.has_rank(), process.rank())},
          {"command", process.command()},
          {"variables", variables},
          {"file", trace.path.string()},
          {"duration", seconds(trace.summary.time())},
          {"complete", trace.is_complete()},
          {"lost_events", trace.summary.lost_events()},
          {"thinned", trace.summary.thinned()},
          {"warnings", warnings_of(trace)},
          {"dry", dry_json(report.dry ? &*report.dry : nullptr)},
          {"snapshot", snapshot_json(process)},
          {"end", end_json(trace)},
          {"censuses", censuses_json(trace.summary.censuses())},
          {"devices", nullptr},
          {"findings", findings_json(report)},
          {"mark_count", trace.summary.mark_count()},
          {"marks",
           list(trace.summary.marks(), [&](const auto& one) { return mark_json(one, catalog); })},
          {"failure_count", trace.summary.failure_count()},
          {"failures",
           list(report.failures, [&](const auto& one) { return failure_json(one, catalog); })}};
}

Json gpu_json(const Gpu& gpu) {
  const pb::Device& card = gpu.devices.front()->card();
  return {
      {"host", gpu.devices.front()->process().host()},
      {"uuid", text_or_null(card.uuid())},
      {"index", or_null(card.has_index(), card.index())},
      {"pids", list(gpu.devices, [](const DeviceReport* one) { return pid_json(one->process()); })},
      {"allocated", gpu.peak.allocated},
      {"reserved", gpu.peak.reserved},
      {"footprint", optional_json(gpu.peak.footprint)},
      {"bound", !gpu.peak.is_exact ? "at_most"
                : gpu.devices.front()->trace.is_snapshot()
                    ? allocated_bound_of(*gpu.devices.front())
                    : "exact"}};
}

Json ranks_json(const Ranks& ranks, const RunOverview& overview) {
  Json json = {{"count", ranks.count},
               {"world_size", optional_json(ranks.world_size)},
               {"missing", ranks.missing},
               {"first_failure", nullptr},
               {"outlier", nullptr}};
  if (const std::optional<FirstFailure>& failure = overview.first_failure) {
    const pb::Process& process = failure->trace->process();
    json["first_failure"] = {{"host", process.host()},
                             {"pid", pid_json(process)},
                             {"rank", or_null(process.has_rank(), process.rank())},
                             {"time", or_null(failure->trace->has_times(), seconds(failure->time))},
                             {"oom", failure->is_oom}};
  }
  if (const std::optional<PairDiff>& pair = overview.outlier) {
    Json& outlier = json["outlier"] = identity_json(pair->after);
    outlier["median_rank"] = pair->before.process().rank();
    outlier["excess"] = pair->allocated();
    const auto gain = std::ranges::max_element(pair->sites, {}, &SiteChange::delta);
    const bool has_site = gain != pair->sites.end();
    add_place(outlier, has_site ? gain->shown.place : nullptr,
              has_site ? gain->shown.shape : nullptr);
  }
  return json;
}

}  // namespace

void write_report_json(const Report& report, const RunOverview& overview,
                       WholeParts<ProcessReport> processes, std::optional<size_t> top,
                       const JsonSink& sink) {
  JsonWriter out(sink);
  const auto write_process = [&](const ProcessReport& /*listed*/) {
    const std::shared_ptr<const ProcessReport> whole = processes.next();
    const ProcessReport& process = *whole;
    const auto write_devices = [&] {
      out.array(process.devices, [&](const DeviceReport& one) { write_device(one, top, out); });
    };
    out.object(with_true_times(process_json(process), process.trace), {{"devices", write_devices}});
  };
  const Json json = {{"schema", kSchema},
                     {"complete", report.complete},
                     {"unreadable", report.problems},
                     {"processes", nullptr},
                     {"gpus", list(overview.gpus, gpu_json)},
                     {"ranks", ranks_json(report.ranks, overview)}};
  out.object(json, {{"processes", [&] { out.array(report.processes, write_process); }}});
  out.finish();
}

std::string status_json(const std::vector<CardStatus>& cards) {
  const auto card_json = [](const CardStatus& status) -> Json {
    const auto& [device, card] = status;
    return {{"index", or_null(device.has_index(), device.index())},
            {"uuid", text_or_null(device.uuid())},
            {"name", text_or_null(device.name())},
            {"total", or_null(card.total() != 0, card.total())},
            {"free", or_null(card.total() != 0, card.free())},
            {"holders", list(card.holders(), holder_json)}};
  };
  return to_text({{"schema", kSchema}, {"devices", list(cards, card_json)}});
}

}  // namespace vramtap::tools
