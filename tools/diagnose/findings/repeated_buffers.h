// Many streams or process groups each have buffers of their own. `bytes` is their sum.
#pragma once

#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct RepeatedBuffers : FindingBase {
  static constexpr std::string_view kName = "repeated_buffers";
  static constexpr int kRank = 70;
  enum class Owner : uint8_t { kStream, kProcessGroup };
  Owner owner;
  uint64_t owners;

  static std::optional<RepeatedBuffers> find(const ProcessDevice& device) {
    const uint64_t least = threshold::kRepeatedBuffers.of(device.snapshot->allocated());
    const LargestLine workspaces = largest_line(device.blocks, [](const Block& block) {
      return block.category == Category::kWorkspace && block.pool != 0;
    });
    std::set<uint64_t> streams;
    for (const Block* block : workspaces.blocks) {
      streams.insert(block->stream.value_or(0));
    }
    if (workspaces.total >= least && streams.size() >= threshold::kManyStreams) {
      return RepeatedBuffers{blame(workspaces, workspaces.total), Owner::kStream, streams.size()};
    }

    // A group's buffers come straight from the driver. Some stack runs just once for each group.
    const LargestLine buffers = largest_line(device.blocks, [](const Block& block) {
      return block.category == Category::kCommunication && block.pool == 0;
    });
    std::map<const Place*, uint64_t> counts;
    for (const Block* block : buffers.blocks) {
      ++counts[block->place];
    }
    uint64_t groups = buffers.blocks.size();
    for (const auto& [place, count] : counts) {
      groups = std::min(groups, count);
    }
    if (buffers.total >= least && groups >= threshold::kManyProcessGroups) {
      return RepeatedBuffers{blame(buffers, buffers.total), Owner::kProcessGroup, groups};
    }
    return std::nullopt;
  }
};

}  // namespace vramtap::tools
