// A large 16-bit tensor is alive beside its float32 copy. `bytes` is the copy.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct UpcastCopy : FindingBase {
  static constexpr std::string_view kName = "upcast_copy";
  static constexpr int kRank = 60;
  uint64_t allocated;

  static std::optional<UpcastCopy> find(const ProcessDevice& device) {
    std::set<uint64_t> half_sizes;  // not shapes: the copy may be of a view
    for (const Block& block : device.blocks) {
      if (block.shape != nullptr && block.shape->item_bytes() == 2) {
        half_sizes.insert(block.requested_or_size());
      }
    }
    const uint64_t allocated = device.snapshot->allocated();
    const LargestLine copies = largest_line(device.blocks, [&](const Block& block) {
      return block.shape != nullptr && block.shape->dtype() == "float32" &&
             block.size >= threshold::kUpcastBlock.of(allocated) && converts_dtype(*block.place) &&
             half_sizes.contains(block.requested_or_size() / 2);
    });
    if (copies.total < threshold::kUpcastCopy.of(allocated)) {
      return std::nullopt;
    }
    return UpcastCopy{blame(copies, copies.total), allocated};
  }
};

}  // namespace vramtap::tools
