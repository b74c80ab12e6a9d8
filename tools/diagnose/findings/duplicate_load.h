// A checkpoint is on the GPU beside the model that it was loaded into. `bytes` is the second copy.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct DuplicateLoad : FindingBase {
  static constexpr std::string_view kName = "duplicate_load";
  static constexpr int kRank = 30;
  std::string_view device_argument;  // of the loader

  static std::optional<DuplicateLoad> find(const ProcessDevice& device) {
    const LargestLine loaded = largest_line(device.blocks, [](const Block& block) {
      return block.place->activity.role == Role::kFileLoad && block.category == Category::kOther;
    });
    // A file holds flat storages, so only sizes can be compared.
    std::multiset<uint64_t> sizes;
    for (const Block* block : loaded.blocks) {
      sizes.insert(block->requested_or_size());
    }
    uint64_t twice = 0;
    for (const Block& block : device.blocks) {
      const auto same = sizes.find(block.requested_or_size());
      if (block.category == Category::kParameters && same != sizes.end()) {
        twice += sizes.extract(same).value();
      }
    }
    // A restored optimizer keeps the file's tensors as its state, and makes none of its own.
    const Categories categories = add_up(device.blocks);
    const uint64_t weights = categories[Category::kParameters];
    const bool may_be_state = device.trace.summary.phase() != 0 &&
                              categories[Category::kOptimizer] < weights / 2 &&
                              loaded.bytes < threshold::kMostOptimizerState.of(weights);
    if (twice < threshold::kDuplicateLoad.of(weights) || may_be_state) {
      return std::nullopt;
    }
    return DuplicateLoad{{twice, loaded.place()}, device_argument_of_loader(*loaded.place())};
  }
};

}  // namespace vramtap::tools
