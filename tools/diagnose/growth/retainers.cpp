// Which variable keeps what a line leaks.
#include "tools/diagnose/growth/growth.h"

namespace vramtap::tools {
namespace {

using SeenByStack = std::map<uint32_t, pb::StackRetainer>;

// What the census at the OOM saw, weighed as the collector weighs all censuses.
SeenByStack seen_at_oom(const ProcessDevice& device) {
  struct Tally {
    uint64_t bytes = 0;
    double weight = 0;
  };
  std::map<std::pair<uint32_t, uint32_t>, Tally> tallies;
  for (const Block& block : device.blocks) {
    if (device.oom && block.retainer != nullptr && !block.retainer_is_inferred) {
      Tally& tally = tallies[{block.birth.stack, block.retainer->id()}];
      tally.bytes += block.size;
      tally.weight += static_cast<double>(block.size) *
                      static_cast<double>(device.snapshot->time() - block.birth.time + 1);
    }
  }
  SeenByStack seen;
  std::map<uint32_t, double> weights;
  for (const auto& [key, tally] : tallies) {
    if (double& most = weights[key.first]; tally.weight > most) {
      most = tally.weight;
      seen[key.first].set_retainer(key.second);
      seen[key.first].set_bytes(tally.bytes);
    }
  }
  return seen;
}

// What a stack leaked, as one block. A census that came before the leak, and saw only what one
// step held, does not count.
std::optional<Block> leaked_by(const Leak::Source& source, const ProcessDevice& device,
                               const SeenByStack& at_oom) {
  const auto then =
      source.until <= device.snapshot->time() ? at_oom.find(source.stack) : at_oom.end();
  const pb::StackRetainer* seen =
      then != at_oom.end() ? &then->second : stack_retainer_of(device.figures, source.stack);
  const pb::Retainer* retainer =
      seen != nullptr && source.stack != 0 ? device.catalog().retainer(seen->retainer()) : nullptr;
  if (retainer == nullptr) {
    return std::nullopt;
  }
  const bool is_passing = retainer->root() == pb::Retainer::LIBRARY_FRAME ||
                          retainer->root() == pb::Retainer::NATIVE_CODE;
  if (seen->bytes() < threshold::kLeakSeen.of(source.bytes) &&
      (is_passing || !retainer->in_collection())) {
    return std::nullopt;
  }
  Block block{.retainer = retainer};
  block.size = source.bytes;
  return block;
}

}  // namespace

void find_retainers(const ProcessDevice& device, std::vector<Leak>& leaks) {
  const SeenByStack at_oom = leaks.empty() ? SeenByStack() : seen_at_oom(device);
  Blocks all;
  std::vector<std::vector<KeptGroup>> by_leak;
  for (const Leak& leak : leaks) {
    const size_t start = all.size();
    for (const Leak::Source& source : leak.sources) {
      if (const std::optional<Block> block = leaked_by(source, device, at_oom)) {
        all.push_back(*block);
      }
    }
    by_leak.push_back(kept_groups(std::span(all).subspan(start), GroupBy::kVariable));
  }
  const std::vector<KeptGroup> variables = kept_groups(all, GroupBy::kVariable);
  for (size_t index = 0; index < leaks.size(); ++index) {
    if (!by_leak[index].empty()) {
      leaks[index].retainer = by_leak[index].front().main;
      leaks[index].kept_by =
          *std::ranges::find(variables, variable_of(*leaks[index].retainer),
                             [](const KeptGroup& one) { return variable_of(*one.main); });
    }
  }
}

std::map<uint32_t, LeakingStack> leaking_stacks_of(const Growth& growth) {
  std::map<uint32_t, LeakingStack> stacks;
  for (const Leak& leak : growth.leaks) {
    for (const Leak::Source& source : leak.sources) {
      if (source.stack != 0) {
        stacks[source.stack] = {source.until, leak.retainer};
      }
    }
  }
  return stacks;
}

}  // namespace vramtap::tools
