#include <algorithm>
#include <map>
#include <set>

#include "tools/analysis/detectors.h"

namespace vramtap::analysis {
namespace {

std::optional<Finding> share_of_peak(const Evidence& evidence, FindingKind kind,
                                     const Blame& blamed, uint64_t percent) {
  if (blamed.total < std::max(256 * kMiB, evidence.snapshot.allocated() / 100 * percent)) {
    return std::nullopt;
  }
  Finding finding = blamed.finding(kind, blamed.total);
  finding.reference = evidence.snapshot.allocated();
  return finding;
}

}  // namespace

std::optional<Finding> detect_warmup_spike(const Evidence& evidence) {
  const std::optional<Steps> steps = evidence.loops.main();
  if (!steps || evidence.snapshot.time() > steps->warmup_end() ||
      steps->warmup_peak < steps->steady_peak + std::max(128 * kMiB, steps->steady_peak / 2)) {
    return std::nullopt;
  }
  // A first batch that happens to be the largest is no spike.
  const Blame scratch = blame(evidence.inventory, [&](const Item& item) {
    return item.block->has_died() && item.block->died() <= steps->warmup_end() &&
           (item.category == Category::kWorkspace || item.place->activity.role == Role::kScratch);
  });
  const uint64_t excess = steps->warmup_peak - steps->steady_peak;
  if (scratch.total < excess / 2) {
    return std::nullopt;
  }
  Finding finding = scratch.finding(FindingKind::kWarmUpSpike, excess);
  finding.reference = steps->steady_peak;
  return finding;
}

std::optional<Finding> detect_optimizer_temporaries(const Evidence& evidence) {
  return share_of_peak(evidence, FindingKind::kOptimizerTemporaries,
                       blame(evidence.inventory,
                             [](const Item& item) {
                               return item.category == Category::kTemporaries &&
                                      item.place->activity.role == Role::kOptimizer &&
                                      item.place->origin.op.starts_with("_foreach");
                             }),
                       15);
}

std::optional<Finding> detect_upcast_copy(const Evidence& evidence) {
  std::set<uint64_t> half_sizes;  // the copy may be of a view, with another shape
  for (const Item& item : evidence.inventory) {
    if (item.shape != nullptr && item.shape->item_bytes() == 2) {
      half_sizes.insert(item.block->requested());
    }
  }
  const uint64_t large = evidence.snapshot.allocated() / 5;
  return share_of_peak(evidence, FindingKind::kUpcastCopy,
                       blame(evidence.inventory,
                             [&](const Item& item) {
                               const std::string& op = item.place->origin.op;
                               return item.shape != nullptr && item.shape->dtype() == "float32" &&
                                      item.block->size() >= large &&
                                      (op == "float" || op == "to" || op == "type") &&
                                      half_sizes.contains(item.block->requested() / 2);
                             }),
                       20);
}

std::optional<Finding> detect_repeated_buffers(const Evidence& evidence) {
  struct Buffers {
    Category category;
    uint64_t fewest_sets;
  };
  for (const Buffers buffers :
       {Buffers{Category::kWorkspace, 8}, Buffers{Category::kCommunication, 3}}) {
    const Blame held = blame(evidence.inventory, [&](const Item& item) {
      // A workspace belongs to its stream; NCCL's buffers come straight from the driver.
      return item.category == buffers.category &&
             (buffers.category == Category::kWorkspace ? item.block->pool() != 0
                                                       : item.block->pool() == 0);
    });
    // Some stack runs just once for each set. That is the one with the fewest blocks.
    std::map<const Place*, uint64_t> blocks;
    std::set<uint64_t> streams;
    for (const Item* item : held.items) {
      ++blocks[item->place];
      streams.insert(item->block->stream());
    }
    const auto rarest =
        std::ranges::min_element(blocks, {}, [](const auto& one) { return one.second; });
    const uint64_t sets = buffers.category == Category::kWorkspace ? streams.size()
                          : blocks.empty()                         ? 0
                                                                   : rarest->second;
    std::optional<Finding> finding =
        share_of_peak(evidence, FindingKind::kRepeatedBuffers, held, 25);
    if (finding && sets >= buffers.fewest_sets) {
      finding->count = sets;
      finding->name = name_of(buffers.category);
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace vramtap::analysis
