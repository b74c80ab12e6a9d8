// What the JSON of every command is made of.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "tools/report/report.h"

namespace vramtap::tools {

using Json = nlohmann::ordered_json;

inline constexpr int kSchema = 1;

// Unknown is null, never 0 or "".
template <class Value>
Json or_null(bool known, const Value& value) {
  return known ? Json(value) : Json();
}
inline Json text_or_null(std::string_view text) { return or_null(!text.empty(), text); }
template <class Value>
Json optional_json(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

// Null for a snapshot, unless the name of its file gives one.
Json pid_json(const pb::Process& process);

inline double seconds(uint64_t microseconds) { return static_cast<double>(microseconds) / 1e6; }

template <class Range, class Convert>
Json list(const Range& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) {
    array.push_back(std::invoke(convert, item));
  }
  return array;
}

Json frame_json(const Frame& frame);
// The line that stands for a place, which may be null.
Json line_json(const Place* place);
Json dtype_json(const pb::Shape* shape);
Json shape_json(const pb::Shape* shape);

// Adds the keys that docs/json.md lists for a place. Both may be null.
void add_place(Json& json, const Place* known, const pb::Shape* shape);

Json categories_json(const Categories& categories);
Json outcome_json(Outcome outcome);
Json holder_json(const pb::Holder& holder);
Json retainer_json(const pb::Retainer* retainer);

Json required_json(const Required& required);
Json remedy_json(const Remedy& remedy, const DeviceReport& device);
// `device` may be null if there are no plans.
Json remedies_json(const Ranking& ranking, const DeviceReport* device);
// Null unless the step in which the job died was completed.
Json completed_json(const DeviceReport& device);
Json dry_json(const DryRun* dry);

Json region_json(const RegionFigures& region);
Json card_sized_json(const Need& need);

// {host, pid, rank, uuid}
Json identity_json(const DeviceReport& device);

// ASCII only, so that no control character of any kind reaches a terminal.
std::string to_text(const Json& json);

}  // namespace vramtap::tools
