// Why a request failed, and what to do about it. output/text/oom_advice.cpp has the words.
#pragma once

#include "hints.gen.h"
#include "tools/diagnose/growth/growth.h"
#include "tools/diagnose/oom/account.h"

namespace vramtap::tools {

using Hint = AnyHint<>;

// The causes. Each kName is the kind in JSON, which never changes.
struct Oversized {  // the one request is more than the card, or than the pool's cap
  static constexpr std::string_view kName = "oom.oversized";
};
struct GrewUntilOom {
  static constexpr std::string_view kName = "oom.growth";
  Leak leak;
  std::vector<KeptGroup> kept;  // what the leaks' variables held at the OOM, largest first
};
struct Retained {  // one retainer keeps much that the job has no use for
  static constexpr std::string_view kName = "oom.retained";
  KeptGroup kept;
};
struct Fragmentation {
  static constexpr std::string_view kName = "oom.fragmentation";
  bool is_in_private_pools;
  bool fit_could_try_settings;  // they were not replayed for this verdict
};
struct OtherPool {
  static constexpr std::string_view kName = "oom.other_pool";
};
struct OtherProcess {
  static constexpr std::string_view kName = "oom.other_process";
  bool is_hidden;             // most of it is held by processes that NVML does not show
  const pb::Holder* to_stop;  // null unless stopping that one would be enough
};
struct PoolLimit {
  static constexpr std::string_view kName = "oom.limit";
  std::string_view variable;  // that sets the pool's share of the card, if one does
  std::optional<Hint> hint;   // if the job simply fills the limit, which people set on purpose
};
struct Capacity {
  static constexpr std::string_view kName = "oom.capacity";
  Hint hint;
  bool is_full;
};

struct OomCause {
  std::variant<Oversized, GrewUntilOom, Retained, Fragmentation, OtherPool, OtherProcess, PoolLimit,
               Capacity>
      kind;
  // With this, a replay gets past the request. It is given with one cause only.
  std::optional<SettingsWhatIf> saving_setting;
};

struct Verdict {
  // What shows that no allocator setting would have helped.
  enum class SettingsAreUseless : uint8_t { kNotShown, kBySums, kByReplay };

  Failure failure;
  CardAccount account;
  std::vector<OomCause> causes;    // the main one first
  std::vector<KeptGroup> largest;  // the variables that kept most, if no cause names one
  SettingsAreUseless settings_are_useless = SettingsAreUseless::kNotShown;
  bool is_simulated = false;  // the card is the one that --limit made
  bool could_spill = false;   // the host has room for what did not fit
  bool has_remedies = false;  // some are predicted to make it fit, and take the place of a hint
};

// `what_ifs` are the other settings that were replayed, best first.
Verdict find_verdict(const Shortage& shortage, const Growth& growth,
                     const std::vector<SettingsWhatIf>& what_ifs);

}  // namespace vramtap::tools
