// A pinned tensor was rounded up to a power of two. `bytes` is its block.
#pragma once

#include <bit>

#include "tools/attribute/frameworks/pools.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct PinnedRounding : FindingBase {
  static constexpr std::string_view kName = "pinned_rounding";
  static constexpr int kRank = 110;
  uint64_t tensor;
  std::string_view setting;  // that limits the rounding, if the job's framework has one

  static std::optional<PinnedRounding> find(const ProcessDevice& device) {
    const pb::Block& block = device.figures.largest_pinned();
    const pb::Shape* shape = device.catalog().shape(block.shape());
    if (shape == nullptr) {
      return std::nullopt;
    }
    uint64_t tensor = shape->item_bytes();
    for (const int64_t size : shape->sizes()) {
      tensor *= static_cast<uint64_t>(size);
    }
    if (tensor > block.size() || !std::has_single_bit(block.size()) ||
        block.size() - tensor < threshold::kPinnedRounding.of(tensor)) {
      return std::nullopt;
    }
    return PinnedRounding{blame(block, block.size(), device), tensor,
                          pinned_rounding_setting(device.catalog())};
  }
};

}  // namespace vramtap::tools
