#include "tools/output/json/parts.h"

namespace vramtap::tools {

Json frame_json(const Frame& frame) {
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

Json required_json(const Required& required) {
  constexpr std::array kBounds = {"exact", "at_least", "at_most", "estimate"};
  Json json = {{"bytes", required.bytes()},
               {"bound", kBounds[static_cast<size_t>(required.bound())]},
               {"at_least", required.lowest()}};
  if (required.margin) {
    json["at_most"] = optional_json(required.highest());
  }
  return json;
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

Json identity_json(const DeviceReport& device) {
  const pb::Process& process = device.process();
  return {{"host", process.host()},
          {"pid", process.pid()},
          {"rank", or_null(process.has_rank(), process.rank())},
          {"uuid", text_or_null(device.card().uuid())}};
}

std::string to_text(const Json& json) {
  return json.dump(1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace vramtap::tools
