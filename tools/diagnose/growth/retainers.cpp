// Which variable keeps what a line leaks.
#include "tools/diagnose/growth/growth.h"

namespace vramtap::tools {
namespace {

// What a stack leaked, as one block. A census that came before the leak, and saw only what one
// step held, does not count.
std::optional<Block> leaked_by(const Leak::Source& source, const ProcessDevice& device) {
  const pb::StackRetainer* seen = stack_retainer_of(device.figures, source.stack);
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
  Blocks all;
  std::vector<std::vector<KeptGroup>> by_leak;
  for (const Leak& leak : leaks) {
    const size_t start = all.size();
    for (const Leak::Source& source : leak.sources) {
      if (const std::optional<Block> block = leaked_by(source, device)) {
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
