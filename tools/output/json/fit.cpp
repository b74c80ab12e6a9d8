#include "tools/attribute/frameworks/pools.h"
#include "tools/output/json/json.h"
#include "tools/output/json/parts.h"
#include "tools/output/text/remedies.h"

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
  json["completed"] = completed_json(*device);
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
  json["notes"] = list(need.caveats, [&](Caveat one) { return caveat_text(one, *device); });
  if (need.card_sized) {
    json["notes"].push_back(card_sized_text(*need.card_sized, device->process().directory()));
  }
  return json;
}

Json accumulation_json(const Fit::Accumulation& accumulation) {
  return {{"effective_batch", accumulation.effective_batch},
          {"parts", accumulation.parts},
          {"batch", accumulation.effective_batch / accumulation.parts},
          {"allocated", accumulation.need.allocated},
          {"required", required_json(accumulation.need.required)}};
}

}  // namespace

std::string fit_json(const Fit& fit) {
  const std::optional<Prediction>& prediction = fit.prediction;
  return to_text(
      {{"schema", kSchema},
       {"complete", fit.report->complete},
       {"devices", list(devices_of(*fit.report), need_json)},
       {"free", fit.target ? Json(fit.target->free) : Json()},
       {"margin", fit.target && fit.required && refusal_text(fit).empty()
                      ? Json(static_cast<int64_t>(fit.target->free - fit.required->enough()))
                      : Json()},
       {"fits", optional_json(fit.fits)},
       {"largest", optional_json(fit.largest)},
       {"prediction",
        prediction
            ? Json{{"batch", optional_json(prediction->batch)},
                   {"with", text_or_null(remedies_name(fit.with))},
                   {"how", fit.with.empty() ? Json() : Json(how_text(fit.with, *fit.neediest))},
                   {"allocated", prediction->allocated},
                   {"required", required_json(prediction->required)}}
            : Json()},
       {"remedies", remedies_json(fit.remedies, fit.neediest)},
       {"accumulation", fit.accumulation ? accumulation_json(*fit.accumulation) : Json()},
       {"refusal", text_or_null(refusal_text(fit))}});
}

}  // namespace vramtap::tools
