#include "tools/output/json/findings.h"

#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/remedies.h"

namespace vramtap::tools {
namespace {

Json account_json(const CardAccount& account) {
  const auto pinning_json = [](const LargestLine& line) {
    Json json = {{"bytes", line.bytes}, {"count", line.blocks.size()}};
    add_place(json, line.place(), line.shape());
    return json;
  };
  return {{"total", or_null(!account.is_of_snapshot, account.total)},
          {"in_use", account.in_use},
          {"categories", categories_json(account.categories)},
          {"cached", account.cached},
          {"largest_free_block", optional_json(account.largest_free_block)},
          {"pinned_by", list(account.pinned_by, pinning_json)},
          {"other_pools", account.other_pools},
          {"overhead", optional_json(account.overhead)},
          {"other_processes",
           account.others != nullptr ? list(account.others->holders(), holder_json) : Json()},
          {"free", optional_json(account.free)},
          {"unaccounted", account.unaccounted}};
}

template <class Variant>
std::string_view kind_name(const Variant& finding) {
  return std::visit([](const auto& kind) { return kind.kName; }, finding);
}

// `leak` is null unless the memory grows.
Json finding_json(std::string_view kind, const FindingBase& base, const Advice& advice,
                  const Leak* leak, const pb::Device& card) {
  Json json = {
      {"kind", kind},
      {"device", or_null(card.has_index(), card.index())},
      {"uuid", text_or_null(card.uuid())},
      {"bytes", base.bytes},
      {"message", advice.message},
      {"remedy", advice.remedy},
      {"fraction", nullptr},
      {"per_minute", leak != nullptr && leak->per_minute != 0 ? Json(leak->per_minute) : Json()},
      {"kept_by",
       leak != nullptr && leak->kept_by ? Json(leak->kept_by->path) : retainer_json(base.retainer)},
      {"predicted_peak", base.predicted ? Json(base.predicted->bytes) : Json()},
      {"last_use", nullptr},
      {"until_full", nullptr},
      {"outcome", nullptr},
      {"account", nullptr}};
  if (leak != nullptr && leak->total && leak->total->time_until_full) {
    json["until_full"] = seconds(*leak->total->time_until_full);
  }
  add_place(json, base.place, base.shape);
  return json;
}

Json cause_json(const OomCause& cause, const Verdict& verdict, const pb::Device& card) {
  const auto* grew = std::get_if<GrewUntilOom>(&cause.kind);
  const Leak* leak = grew != nullptr ? &grew->leak : nullptr;
  const FindingBase base{verdict.account.request,
                         leak != nullptr ? leak->place : verdict.failure.place,
                         leak != nullptr ? leak->shape : verdict.failure.shape};
  Json json = finding_json(kind_name(cause.kind), base, advise(cause, verdict, ""), leak, card);
  if (const auto* retained = std::get_if<Retained>(&cause.kind)) {
    json["kept_by"] = retained->kept.path;
  } else if (grew != nullptr && !grew->kept.empty()) {
    json["kept_by"] = grew->kept.front().path;
  } else if (&cause == &verdict.causes.front() && !verdict.largest.empty()) {
    json["kept_by"] = verdict.largest.front().path;
  }
  json["outcome"] = outcome_json(verdict.failure.outcome);
  json["account"] = account_json(verdict.account);
  return json;
}

}  // namespace

Json findings_json(const ProcessReport& report) {
  Json causes = Json::array();
  Json others = Json::array();
  for (const DeviceReport& device : report.devices) {
    if (device.verdict) {
      const Verdict& verdict = *device.verdict;
      for (const OomCause& cause : verdict.causes) {
        causes.push_back(cause_json(cause, verdict, device.card()));
        if (verdict.has_remedies && &cause == &verdict.causes.front()) {
          auto& remedy = causes.back()["remedy"].get_ref<std::string&>();
          remedy += (remedy.empty() ? "" : " ") + first_plan_text(device);
        }
      }
    }
    for (const Finding& finding : device.findings) {
      others.push_back(finding_json(kind_name(finding), base_of(finding), advise(finding, ""),
                                    std::get_if<Leak>(&finding), device.card()));
      if (const auto* preallocation = std::get_if<Preallocation>(&finding)) {
        others.back()["fraction"] = optional_json(preallocation->enough);
      } else if (const auto* dead = std::get_if<DeadMemory>(&finding)) {
        others.back()["last_use"] = line_json(dead->groups.front().largest.used_at);
        for (const auto& known : dead->known_as) {
          const Finding same = as_finding(known);
          others.push_back(finding_json(kind_name(same), base_of(same), advise(same, ""), nullptr,
                                        device.card()));
        }
      }
    }
  }
  causes.insert(causes.end(), others.begin(), others.end());
  return causes;
}

}  // namespace vramtap::tools
