#include "tools/diagnose/oom/verdict.h"

#include <algorithm>
#include <map>

#include "tools/attribute/frameworks/pools.h"
#include "tools/diagnose/large_variables.h"
#include "tools/diagnose/release.h"

namespace vramtap::tools {
namespace {

template <class Kind>
bool is(const OomCause& cause) {
  return std::holds_alternative<Kind>(cause.kind);
}

Hint best_hint(const Shortage& shortage) { return find_each<Hint>(shortage).at(0); }

// What the leaks had taken, if they were still growing when the request failed.
uint64_t grown_by(const Growth& growth, const pb::Failure& failure) {
  const Leak leak = growth.leaks.empty() ? Leak{} : growth.leaks.front();
  return leak.total && !leak.has_stopped && leak.from < failure.time() &&
                 (leak.until <= failure.time() || leak.form == Leak::Form::kOverhead)
             ? leak.total->bytes
             : 0;
}

Fragmentation fragmentation_in(const CardAccount& account, bool was_replayed) {
  return {threshold::kExplained.of(account.cached) < account.cached_for_graphs,
          !was_replayed && account.largest_free_block && account.pool == kModelledPoolName};
}

OtherProcess other_process_in(const CardAccount& account) {
  if (account.others == nullptr || account.others->holders().empty() ||
      account.hidden_processes() > account.other_processes) {
    return {.is_hidden = true};
  }
  const pb::Holder& largest = account.others->holders(0);
  return {.to_stop =
              largest.bytes() + account.free.value_or(0) >= account.request ? &largest : nullptr};
}

// The pool refused by itself. It is diagnosed as on a card of the cap's size.
void add_causes_within_cap(const Shortage& shortage, bool was_replayed,
                           std::vector<OomCause>& causes) {
  const CardAccount& account = shortage.account;
  const uint64_t cap = account.cap.value_or(account.reserved);
  const uint64_t shortfall =
      account.request - std::min(account.request, cap - std::min(cap, account.reserved));
  if (account.cap && account.request > cap) {
    causes.push_back({Oversized{}});
  } else if (account.largest_free_block &&
             account.cached >= std::max(shortfall, threshold::kOomCause.of(cap))) {
    causes.push_back({fragmentation_in(account, was_replayed)});
  }
  causes.push_back({PoolLimit{share_variable_of(account.pool, shortage.device.catalog()),
                              causes.empty() ? std::optional(best_hint(shortage)) : std::nullopt}});
}

// The driver refused. Whatever held both the shortfall and a real share of the card is a cause.
void add_causes_on_card(const Shortage& shortage, uint64_t shortfall, bool was_replayed,
                        std::vector<OomCause>& causes) {
  const CardAccount& account = shortage.account;
  const uint64_t others = account.other_processes + account.hidden_processes();
  const uint64_t ours = account.total - std::min(others, account.total);
  std::multimap<uint64_t, OomCause, std::greater<>> largest_first;
  const auto consider = [&](auto kind, uint64_t bytes, uint64_t whole) {
    if (bytes >= std::max(shortfall, threshold::kOomCause.of(whole))) {
      largest_first.emplace(bytes, OomCause{kind});
    }
  };
  consider(fragmentation_in(account, was_replayed), account.cached, ours);
  consider(OtherPool{}, account.other_pools, ours);
  consider(other_process_in(account), others, account.total);
  for (const auto& [bytes, cause] : largest_first) {
    causes.push_back(cause);
  }
  if (causes.empty() || (account.in_use > threshold::kFillsCard.of(account.total) &&
                         (is<OtherProcess>(causes[0]) || is<OtherPool>(causes[0])))) {
    const bool is_full = account.free <= threshold::kFullCard.of(account.total);
    causes.insert(causes.begin(), {Capacity{best_hint(shortage), is_full}});
  }
}

void add_causes_in_retainers(const Shortage& shortage, const Growth& growth, uint64_t least,
                             std::vector<OomCause>& causes) {
  std::vector<KeptGroup> variables = kept_groups(shortage.device.blocks, GroupBy::kVariable);
  if (grown_by(growth, *shortage.oom.facts) >= least) {
    const auto leaking = std::ranges::stable_partition(variables, [&](const KeptGroup& kept) {
      return std::ranges::none_of(growth.leaks, [&](const Leak& leak) {
        return leak.retainer != nullptr && variable_of(*leak.retainer) == variable_of(*kept.main);
      });
    });
    causes.push_back({GrewUntilOom{growth.leaks.front(), {leaking.begin(), leaking.end()}}});
    variables.erase(leaking.begin(), leaking.end());
  }
  const auto most = std::ranges::max_element(variables, {}, needless_bytes);
  if (most != variables.end() && needless_bytes(*most) >= least) {
    causes.push_back({Retained{*most}});
  }
}

std::vector<OomCause> find_causes(const Shortage& shortage, const Growth& growth,
                                  bool was_replayed) {
  const CardAccount& account = shortage.account;
  if (account.exceeds_card()) {
    return {{Oversized{}}};
  }
  std::vector<OomCause> causes;
  const uint64_t room = account.is_capped ? account.room : account.free.value_or(0);
  const uint64_t shortfall = account.request - std::min(room, account.request);
  add_causes_in_retainers(shortage, growth,
                          std::max(shortfall, threshold::kOomCause.of(account.in_use)), causes);
  if (account.is_capped) {
    add_causes_within_cap(shortage, was_replayed, causes);
  } else {
    add_causes_on_card(shortage, shortfall, was_replayed, causes);
  }
  return causes;
}

bool could_spill(const Shortage& shortage) {
  const auto& [device, oom, account] = shortage;
  // A capped pool would still not ask the driver, and CUDA's own pools cannot spill.
  return (!account.is_capped || account.exceeds_card()) && account.request != 0 &&
         device.figures.spilled().peak() == 0 &&
         device.catalog().pool(oom.facts->pool()).parent() == 0 &&
         static_cast<PoolId>(oom.facts->pool()) != PoolId::kCudaAsync &&
         account.host_room >= account.request + threshold::kSpillMargin.of(account.in_use);
}

}  // namespace

Verdict find_verdict(const Shortage& shortage, const Growth& growth,
                     const std::vector<SettingsWhatIf>& what_ifs) {
  using Useless = Verdict::SettingsAreUseless;
  Verdict verdict{shortage.oom, shortage.account, find_causes(shortage, growth, !what_ifs.empty())};
  if (is<Capacity>(verdict.causes.front()) || is<PoolLimit>(verdict.causes.front())) {
    verdict.largest = large_variables(shortage.device.blocks, Category::kActivations);
  }
  verdict.is_simulated = shortage.device.card().limited();
  verdict.could_spill = dry_card_of(shortage.device.process()).empty() && could_spill(shortage);

  const std::optional<bool> averts = what_ifs.empty() ? std::nullopt : what_ifs.front().averts_oom;
  if (shortage.account.pool == kModelledPoolName) {
    verdict.settings_are_useless = !shortage.account.fits_if_packed ? Useless::kBySums
                                   : averts == false                ? Useless::kByReplay
                                                                    : Useless::kNotShown;
  }
  // A setting goes with fragmentation, or else with the main cause. It cannot cure a leak.
  const auto fragmented = std::ranges::find_if(verdict.causes, is<Fragmentation>);
  OomCause& cause = fragmented != verdict.causes.end() ? *fragmented : verdict.causes.front();
  if (averts == true && !is<GrewUntilOom>(cause)) {
    cause.saving_setting = what_ifs.front();
  }
  return verdict;
}

}  // namespace vramtap::tools
