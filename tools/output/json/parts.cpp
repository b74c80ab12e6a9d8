#include "tools/output/json/parts.h"

#include "tools/output/text/remedies.h"

namespace vramtap::tools {

Json frame_json(const Frame& frame) {
  // Frames are most of a document, and a list in braces would build each member twice.
  Json::object_t json;
  json.reserve(6);
  json.emplace_back("function", text_or_null(frame.function));
  json.emplace_back("file", text_or_null(frame.file));
  json.emplace_back("line", or_null(frame.line != 0, frame.line));
  json.emplace_back("kind", frame.python ? "python" : "native");
  if (!frame.python) {
    json.emplace_back("module", text_or_null(frame.module));
    json.emplace_back("address", frame.address);
  }
  return json;
}

Json line_json(const Place* place) {
  const std::optional<Frame> line = place != nullptr ? line_of(place->origin) : std::nullopt;
  return line ? frame_json(*line) : Json();
}

Json dtype_json(const pb::Shape* shape) { return shape != nullptr ? Json(shape->dtype()) : Json(); }

Json shape_json(const pb::Shape* shape) { return shape != nullptr ? Json(shape->sizes()) : Json(); }

void add_place(Json& json, const Place* known, const pb::Shape* shape) {
  static const Place kNowhere;
  const auto& [stack, origin, activity] = known != nullptr ? *known : kNowhere;
  json["dtype"] = dtype_json(shape);
  json["shape"] = shape_json(shape);
  json["op"] = text_or_null(origin.op);
  json["node"] = stack.node.empty() ? Json() : Json(origin.op);
  json["library"] = text_or_null(origin.asked_by);
  json["user_frame"] = origin.user ? frame_json(*origin.user) : Json();
  json["called"] = text_or_null(origin.called);
  json["forward_frame"] = origin.forward ? frame_json(*origin.forward) : Json();
  json["frames"] = list(stack.frames, frame_json);
  json["forward_frames"] = list(stack.forward, frame_json);
}

Json categories_json(const Categories& categories) {
  Json json = Json::object();
  for (size_t index = 0; index < categories.bytes.size(); ++index) {
    json[std::string(kCategories[index].name)] = categories.bytes[index];
  }
  return json;
}

Json outcome_json(Outcome outcome) {
  constexpr std::array kNames = {"fatal", "caught", "recovered", "undecided"};
  return kNames[static_cast<size_t>(outcome)];
}

Json holder_json(const pb::Holder& holder) {
  return {{"pid", holder.pid()},
          {"name", text_or_null(holder.name())},
          {"bytes", or_null(holder.has_bytes(), holder.bytes())},
          {"orphan", holder.orphan()}};
}

Json retainer_json(const pb::Retainer* retainer) {
  return retainer != nullptr ? Json(path_of(*retainer)) : Json();
}

Json required_json(const Required& required) {
  constexpr std::array kBounds = {"exact", "at_least", "at_most", "estimate"};
  Json json = {{"bytes", required.bytes()},
               {"bound", kBounds[static_cast<size_t>(required.bound())]},
               {"at_least", required.lowest()}};
  if (required.margin || required.completed) {
    json["at_most"] = optional_json(required.highest());
  }
  return json;
}

Json remedy_json(const Remedy& remedy, const DeviceReport& device) {
  const How how = how_to(remedy, device);
  return {{"name", remedies_name({remedy})},
          {"label", remedy_label(remedy, device)},
          {"line", text_or_null(how.line)},
          {"where", text_or_null(how.where)},
          {"cost", cost_text(remedy, device)}};
}

Json remedies_json(const Ranking& ranking, const DeviceReport* device) {
  return list(ranking.plans, [&](const Plan& plan) {
    const auto step_json = [&](const Remedy& remedy) { return remedy_json(remedy, *device); };
    Json json = {{"name", remedies_name(plan.remedies)},
                 {"how", how_text(plan.remedies, *device)},
                 {"allocated", plan.need.allocated},
                 {"required", required_json(plan.need.required)},
                 {"fits", optional_json(plan.need.required.fits_in(ranking.room))},
                 {"changes_results", plan.effect == Effect::kOtherResults},
                 {"steps", list(plan.remedies, step_json)},
                 {"fewest_layers", nullptr}};
    if (const std::optional<Plan::FewestLayers>& fewest = plan.fewest_layers) {
      json["fewest_layers"] = {
          {"count", fewest->count},
          {"modules", first_layers_text(fewest->count, *device)},
          {"how", how_text({{RemedyKind::kCheckpointing, fewest->count}}, *device)},
          {"required", required_json(fewest->required)}};
    }
    return json;
  });
}

Json completed_json(const DeviceReport& device) {
  return device.need.required.completed && device.predictor
             ? Json{{"allocated", device.predictor->plain().allocated},
                    {"assumed", assumptions_of(device)}}
             : Json();
}

Json dry_json(const DryRun* dry) {
  if (dry == nullptr) {
    return {};
  }
  const auto guess_json = [](const DryRun::Guess& guess) {
    Json json = {{"what", guess.is_size ? "size" : "value"}};
    add_place(json, guess.place, nullptr);
    return json;
  };
  return {
      {"card", dry->card},
      {"measured", dry->card_is_measured},
      {"guessed", list(dry->guessed, guess_json)},
      {"unmodelled", dry->unmodelled},
      {"estimated", dry->estimated},
      {"stopped",
       dry->stop ? Json{{"steps", dry->stop->steps}, {"steady", dry->stop->was_steady}} : Json()}};
}

Json region_json(const RegionFigures& region) {
  return {{"name", region.name},
          {"count", region.count},
          {"peak", region.peak},
          {"added", region.added},
          {"retained", region.retained}};
}

Json card_sized_json(const Need& need) {
  Json json;
  if (need.card_sized) {
    json = {{"bytes", need.card_sized->bytes}, {"free", need.card_sized->free}};
    add_place(json, need.card_sized->place, nullptr);
  }
  return json;
}

Json pid_json(const pb::Process& process) {
  return or_null(!process.has_snapshot() || process.pid() != 0, process.pid());
}

Json identity_json(const DeviceReport& device) {
  const pb::Process& process = device.process();
  return {{"host", process.host()},
          {"pid", pid_json(process)},
          {"rank", or_null(process.has_rank(), process.rank())},
          {"uuid", text_or_null(device.card().uuid())}};
}

std::string to_text(const Json& json) {
  return json.dump(1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace vramtap::tools
