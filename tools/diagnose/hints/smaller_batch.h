// Activations and temporaries are the largest part. Checkpointing helps if autograd keeps them.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/hint_base.h"

namespace vramtap::tools {

struct SmallerBatch {
  static constexpr int kRank = 30;
  Part batch;
  bool can_checkpoint;
  std::optional<Frame> method;  // the forward() that holds most, if there is one

  static std::optional<SmallerBatch> find(const Shortage& shortage) {
    if (!shortage.batch_is_largest()) {
      return std::nullopt;
    }
    const auto is_activation = [](const Block& block) {
      return block.category == Category::kActivations;
    };
    const Place* place = largest_line(shortage.device.blocks, is_activation).place();
    const bool can_checkpoint = place != nullptr && place->stack.records_graph;
    return SmallerBatch{shortage.batch(), can_checkpoint,
                        can_checkpoint ? forward_method_of(*place) : std::nullopt};
  }
};

}  // namespace vramtap::tools
