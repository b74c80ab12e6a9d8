#include "tools/render/json.h"

#include <nlohmann/json.hpp>

namespace vramtap::render {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

// Unknown is null, never 0 or "".
template <class Value>
Json or_null(bool known, const Value& value) {
  return known ? Json(value) : Json();
}
Json text_or_null(std::string_view text) { return or_null(!text.empty(), text); }

double seconds(uint64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

template <class Range, class Convert>
Json list(const Range& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) {
    array.push_back(convert(item));
  }
  return array;
}

Json figure_json(const pb::Figure& figure) {
  return {{"current", figure.current()},
          {"peak", figure.peak()},
          {"peak_time", seconds(figure.peak_time())}};
}

Json frame_json(const analysis::Frame& frame) {
  Json json = {{"function", text_or_null(frame.function)},
               {"file", text_or_null(frame.file)},
               {"line", or_null(frame.line != 0, frame.line)},
               {"kind", frame.python ? "python" : "native"}};
  if (!frame.python) {
    json["module"] = text_or_null(frame.module);
    json["address"] = frame.address;
  }
  return json;
}

void add_stack(Json& json, const analysis::Stack& stack, const analysis::Origin& origin) {
  json["op"] = text_or_null(origin.op);
  json["node"] = text_or_null(stack.node);
  json["library"] = text_or_null(origin.asked_by);
  json["user_frame"] = origin.user ? frame_json(*origin.user) : Json();
  json["called"] = text_or_null(origin.called);
  json["frames"] = list(stack.frames, frame_json);
}

Json site_json(const analysis::Site& site) {
  Json json = {{"bytes", site.bytes},
               {"count", site.count},
               {"requested", or_null(site.requested.has_value(), site.requested.value_or(0))},
               {"pool", text_or_null(site.pool)},
               {"private_pools",
                list(site.private_pools,
                     [](uint64_t pool) { return Json::array({pool >> 32, pool & UINT32_MAX}); })},
               {"dtype", nullptr},
               {"shape", nullptr},
               {"streams", or_null(!site.streams.empty(), site.streams)}};
  add_stack(json, site.stack, site.origin);
  return json;
}

Json pool_json(const pb::PoolSummary& figures, const analysis::Catalog& catalog) {
  const pb::Pool& pool = catalog.pool(figures.id());
  const auto detail = static_cast<Detail>(pool.detail());
  return {{"name", pool.name()},
          {"parent", text_or_null(catalog.pool(pool.parent()).name())},
          {"detail", detail == Detail::kBlocks   ? "blocks"
                     : detail == Detail::kTotals ? "totals"
                                                 : "reserved"},
          {"allocated", or_null(detail != Detail::kReserved, figure_json(figures.allocated()))},
          {"reserved", figure_json(figures.reserved())},
          {"pending", or_null(figures.has_pending(), figure_json(figures.pending()))}};
}

Json device_json(const analysis::DeviceReport& report, const analysis::Catalog& catalog) {
  const pb::Device& device = *report.device;
  const pb::DeviceSummary& figures = *report.figures;
  const uint64_t overhead = figures.footprint().current() - figures.reserved().current();
  return {
      {"index", or_null(device.has_index(), device.index())},
      {"cuda_ordinal", figures.ordinal()},
      {"uuid", text_or_null(device.uuid())},
      {"name", text_or_null(device.name())},
      {"total", or_null(device.total() != 0, device.total())},
      {"allocations", figures.allocations()},
      {"frees", figures.frees()},
      {"allocated", figure_json(figures.allocated())},
      {"allocated_bound", report.allocated_is_upper_bound ? "at_most" : "exact"},
      {"reserved", figure_json(figures.reserved())},
      {"footprint", or_null(figures.has_footprint(), figure_json(figures.footprint()))},
      {"overhead", or_null(figures.has_footprint(), overhead)},
      {"pinned", figure_json(figures.pinned())},
      {"managed", figure_json(figures.managed())},
      {"imported", figure_json(figures.imported())},
      {"pools", list(figures.pools(), [&](const auto& pool) { return pool_json(pool, catalog); })},
      {"at", report.snapshot == nullptr ? Json()
                                        : Json{{"time", seconds(report.snapshot->time())},
                                               {"allocated", report.snapshot->allocated()},
                                               {"reserved", report.snapshot->reserved()}}},
      {"sites", list(report.sites, site_json)}};
}

Json failure_json(const analysis::FailureReport& report, const analysis::Catalog& catalog) {
  const pb::Failure& failure = *report.failure;
  const pb::Device& device = catalog.device(failure.device());
  Json json = {{"time", seconds(failure.time())},
               {"device", or_null(device.has_index(), device.index())},
               {"uuid", text_or_null(device.uuid())},
               {"bytes", failure.size()},
               {"source", failure.from_pool() ? "pool" : "driver"},
               {"oom", failure.is_oom()},
               {"pool", text_or_null(catalog.pool(failure.pool()).name())}};
  add_stack(json, report.stack, report.origin);
  return json;
}

Json end_json(const analysis::Trace& trace) {
  const pb::End& end = trace.summary.end();
  switch (end.how()) {
    case pb::End::EXIT:
      return {{"how", "exit"}, {"code", end.code()}};
    case pb::End::SIGNAL:
      return {{"how", "signal"}, {"code", end.code()}};
    case pb::End::EXEC:
      return {{"how", "exec"}, {"code", nullptr}};
    default:
      return {{"how", trace.is_running() ? "running" : "unknown"}, {"code", nullptr}};
  }
}

Json process_json(const analysis::ProcessReport& report) {
  const analysis::Trace& trace = *report.trace;
  const analysis::Catalog& catalog = trace.catalog;
  const pb::Process& process = catalog.process();
  Json variables = Json::object();
  for (const pb::Variable& variable : process.variables()) {
    variables[variable.name()] = variable.value();
  }
  return {
      {"host", process.host()},
      {"pid", process.pid()},
      {"parent", process.parent()},
      {"rank", or_null(process.has_rank(), process.rank())},
      {"command", list(process.command(), [](const std::string& word) { return word; })},
      {"variables", variables},
      {"file", trace.path.string()},
      {"duration", seconds(trace.summary.time())},
      {"complete", trace.is_complete()},
      {"lost_events", trace.summary.lost_events()},
      {"thinned", trace.summary.thinned()},
      {"warnings", report.warnings},
      {"end", end_json(trace)},
      {"devices", list(report.devices, [&](const auto& one) { return device_json(one, catalog); })},
      {"failure_count", trace.summary.failure_count()},
      {"failures",
       list(report.failures, [&](const auto& one) { return failure_json(one, catalog); })}};
}

}  // namespace

std::string report_json(const analysis::Report& report) {
  const Json json = {{"schema", kSchema},
                     {"complete", report.complete},
                     {"unreadable", report.problems},
                     {"processes", list(report.processes, process_json)}};
  // ASCII only, so that no control character of any kind reaches a terminal.
  return json.dump(1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace vramtap::render
