#include "tools/output/json/json.h"
#include "tools/output/json/parts.h"
#include "tools/output/json/writer.h"
#include "tools/output/text/changes.h"

namespace vramtap::tools {
namespace {

Json compared_json(const DeviceReport& device) {
  const pb::DeviceSummary& figures = device.figures;
  Json json = identity_json(device);
  json["command"] = device.process().command();
  json["allocated"] = figures.allocated().peak();
  json["reserved"] = figures.reserved().peak();
  json["footprint"] = or_null(figures.has_footprint(), figures.footprint().peak());
  json["peak_phase"] = text_or_null(kPhaseNames[static_cast<size_t>(peak_phase_of(device))]);
  return json;
}

Json site_change_json(const SiteChange& site) {
  const pb::Shape* earlier = site.before.example ? site.before.example->shape : nullptr;
  Json json = {{"before", site.before.bytes},
               {"after", site.after.bytes},
               {"delta", site.delta()},
               {"count_before", site.before.count},
               {"count_after", site.after.count},
               {"changes",
                list(site.changes,
                     [](ChangeKind change) { return kChangeNames[static_cast<size_t>(change)]; })},
               {"category", name_of(site.shown.category)},
               {"dtype_before", dtype_json(earlier)},
               {"shape_before", shape_json(earlier)}};
  add_place(json, site.shown.place, site.shown.shape);
  return json;
}

Json path_change_json(const PathChange& change) {
  return {{"path", text_or_null(change.path)},
          {"before", change.before},
          {"after", change.after},
          {"delta", change.delta()}};
}

void write_pair(const PairDiff& pair, JsonWriter& out) {
  const pb::DeviceSummary& before = pair.before.figures;
  const pb::DeviceSummary& after = pair.after.figures;
  Json json = identity_json(pair.after);
  json["before"] = compared_json(pair.before);
  json["after"] = compared_json(pair.after);
  json["delta"] = {
      {"allocated", pair.allocated()},
      {"reserved", change_in(before.reserved().peak(), after.reserved().peak())},
      {"footprint", or_null(before.has_footprint() && after.has_footprint(),
                            change_in(before.footprint().peak(), after.footprint().peak()))}};
  for (size_t index = 0; index < std::size(kCategories); ++index) {
    json["categories"][std::string(kCategories[index].name)] =
        change_in(pair.before.categories.bytes[index], pair.after.categories.bytes[index]);
  }
  json["differences"] = list(pair.differences, [&](const Difference& difference) -> Json {
    constexpr std::array kNames = {"gpu", "command", "setting", "package"};
    const std::array<std::string, 2> values = values_of(difference, pair);
    return {{"what", kNames[static_cast<size_t>(difference.what)]},
            {"name", text_or_null(difference.name)},
            {"before", text_or_null(values[0])},
            {"after", text_or_null(values[1])}};
  });
  json["sites"] = nullptr;
  json["retainers"] = list(pair.retainers, path_change_json);
  json["modules"] = list(pair.modules, path_change_json);
  json["regions"] = list(changed_regions(pair), [](const RegionChange& change) -> Json {
    return {{"name", change.name},
            {"before", change.before ? region_json(*change.before) : Json()},
            {"after", change.after ? region_json(*change.after) : Json()}};
  });
  const auto write_site = [&](const SiteChange& site) { out.value(site_change_json(site)); };
  out.object(json, {{"sites", [&] { out.array(pair.sites, write_site); }}});
}

Json unpaired_json(const Devices& devices, const Selection& selection) {
  WholeParts<DeviceReport> whole = whole_devices(devices, selection);
  return list(devices,
              [&](const DeviceReport* /*listed*/) { return compared_json(*whole.next()); });
}

}  // namespace

std::string interval_json(const Interval& interval, const Report& report) {
  const auto instant_json = [](const pb::Snapshot& snapshot) -> Json {
    return {{"time", seconds(snapshot.time())},
            {"allocated", snapshot.allocated()},
            {"reserved", snapshot.reserved()}};
  };
  const auto device_json = [&](const PairDiff& pair) {
    Json json = identity_json(pair.after);
    json["from"] = instant_json(*pair.before.chosen);
    json["to"] = instant_json(*pair.after.chosen);
    json["delta"] = {
        {"allocated", pair.between_instants()},
        {"reserved", change_in(pair.before.chosen->reserved(), pair.after.chosen->reserved())}};
    json["sites"] = list(pair.sites, site_change_json);
    json["retainers"] = list(pair.retainers, path_change_json);
    json["modules"] = list(pair.modules, path_change_json);
    return json;
  };
  return to_text({{"schema", kSchema},
                  {"complete", report.complete},
                  {"devices", list(interval.pairs, device_json)},
                  {"left_out", list(interval.left_out,
                                    [](const DeviceReport* one) { return identity_json(*one); })}});
}

void write_diff_json(const Diff& diff, const std::optional<GateResult>& gate,
                     const Selection& selection, const JsonSink& sink) {
  JsonWriter out(sink);
  WholeParts<PairDiff> pairs = whole_pairs(diff, selection);
  const auto write_whole = [&](const PairDiff& /*listed*/) { write_pair(*pairs.next(), out); };
  Json json = {{"schema", kSchema},
               {"complete", diff.before->complete && diff.after->complete},
               {"warnings", diff_warnings(diff)},
               {"pairs", nullptr},
               {"unpaired",
                {{"before", unpaired_json(diff.only_before, selection)},
                 {"after", unpaired_json(diff.only_after, selection)}}}};
  if (gate) {
    constexpr std::array kNames = {"passed", "undecided", "failed"};
    json["gate"] = {{"result", kNames[static_cast<size_t>(gate->result)]},
                    {"reasons", list(gate->reasons, reason_text)}};
  }
  out.object(json, {{"pairs", [&] { out.array(diff.pairs, write_whole); }}});
  out.finish();
}

}  // namespace vramtap::tools
