#include "tools/attribute/frameworks/pools.h"
#include "tools/output/json/json.h"
#include "tools/output/json/parts.h"
#include "tools/output/text/explanation.h"

namespace vramtap::tools {
namespace {

Json audit_json(const Audit& audit) {
  return {{"requests", audit.requests},
          {"recorded_peak", audit.recorded_peak},
          {"replayed_peak", audit.replayed_peak},
          {"worst_error", audit.worst_error},
          {"same_ooms", audit.same_ooms}};
}

Json need_json(const DeviceReport* device) {
  const Need& need = device->need;
  Json json = identity_json(*device);
  json["required"] = required_json(need.required);
  json["dry"] = dry_json(device->dry);
  json["allocated"] = device->allocated_peak();
  json["reserved"] = device->figures.reserved().peak();
  json["pools"] = list(need.pools, [](const PoolNeed& pool) -> Json {
    return {{"name", pool.name},
            {"required", required_json(pool.required)},
            {"fails_at", or_null(pool.fails_at != 0, pool.fails_at)}};
  });
  json["tightest"] = need.tightest ? Json{{"pool", need.tightest->pool},
                                          {"outside", need.tightest->outside},
                                          {"overhead", need.tightest->overhead}}
                                   : Json();
  json["safe_for_kernels"] = or_null(need.safe_for_kernels != 0, need.safe_for_kernels);
  json["replay"] = need.audit ? audit_json(*need.audit) : Json();
  json["what_if"] = list(need.what_ifs, [](const SettingsWhatIf& what_if) -> Json {
    return {{"variable", kAllocatorVariable},
            {"value", what_if.settings},
            {"required", required_json(what_if.required)}};
  });
  json["follows_card"] = card_sized_json(need);
  json["notes"] = list(need.caveats, caveat_text);
  if (need.card_sized) {
    json["notes"].push_back(card_sized_text(*need.card_sized, device->process().directory()));
  }
  return json;
}

}  // namespace

std::string fit_json(const Fit& fit) {
  const std::optional<Prediction>& prediction = fit.prediction;
  return to_text(
      {{"schema", kSchema},
       {"complete", fit.report->complete},
       {"devices", list(devices_of(*fit.report), need_json)},
       {"free", fit.target ? Json(fit.target->free) : Json()},
       {"margin", fit.target && fit.required && fit.refusal.empty()
                      ? Json(static_cast<int64_t>(fit.target->free - fit.required->enough()))
                      : Json()},
       {"fits", optional_json(fit.fits)},
       {"largest", optional_json(fit.largest)},
       {"prediction", prediction ? Json{{"batch", prediction->batch},
                                        {"allocated", prediction->allocated},
                                        {"required", required_json(prediction->required)}}
                                 : Json()},
       {"refusal", text_or_null(fit.refusal)}});
}

}  // namespace vramtap::tools
