// Most of the peak is the intermediate results of one line. `bytes` is their sum.
#pragma once

#include "tools/attribute/frameworks/calls.h"
#include "tools/attribute/usage.h"
#include "tools/diagnose/finding_base.h"
#include "tools/predict/split_levels.h"

namespace vramtap::tools {

struct Scratch : FindingBase {
  static constexpr std::string_view kName = "scratch";
  static constexpr int kRank = 65;
  uint64_t allocated;
  uint64_t chunks;

  static std::optional<Scratch> find(const ProcessDevice& device) {
    const Blocks scratch = scratch_of_last_call(device);
    const LargestLine line = largest_line(scratch);
    const uint64_t peak = device.snapshot->allocated();
    if (device.oom ||
        line.total < std::max(threshold::kScratch.of(peak), threshold::kScratchSaving.of(peak))) {
      return std::nullopt;
    }
    std::set<uint32_t> stacks;
    for (const Block& block : scratch) {
      stacks.insert(block.birth.stack);
    }
    const std::optional<SplitLevels> levels = SplitLevels::read(device, stacks);
    const auto peak_in = [&](uint64_t chunks) {
      return levels ? levels->peak_with_part_over(chunks) : peak - line.total + line.total / chunks;
    };
    const uint64_t most_saved = peak - std::min(peak, peak_in(UINT64_MAX));
    if (threshold::kEnoughChunks.of(most_saved) < threshold::kScratchSaving.of(peak)) {
      return std::nullopt;
    }
    uint64_t chunks = 2;
    while (peak_in(chunks) > peak - threshold::kEnoughChunks.of(most_saved)) {
      chunks *= 2;
    }
    return Scratch{
        {line.total, line.place(), line.shape(), nullptr, PredictedPeak{peak_in(chunks), !levels}},
        peak,
        chunks};
  }

  static bool is_short_lived(const Block& block, const ProcessDevice& device) {
    const uint32_t freed_by =
        block.death ? device.places.at(block.death->stack).stack.python_chain : 0;
    // The last blocks of a job are short-lived whatever they are for, and no line frees them.
    if (!block.lived || freed_by == 0) {
      return false;
    }
    if (freed_by == block.place->stack.python_chain && block.category == Category::kTemporaries) {
      return true;  // it never left its operator
    }
    // A result is written and then read.
    const bool is_read = block.uses.count >= 2 || !is_watched_whole(device.figures);
    return is_read && *block.lived <= threshold::kLongestScratchLife &&
           block.uses.count <= threshold::kMostScratchUses;
  }

  // The short-lived blocks that were made in the same call of a function as the largest of them.
  static Blocks scratch_of_last_call(const ProcessDevice& device) {
    Blocks blocks = device.blocks;
    std::erase_if(blocks, [&](const Block& block) {
      const bool is_result =
          block.category == Category::kTemporaries || block.category == Category::kOther ||
          (block.category == Category::kActivations && !block.place->stack.may_record_graph);
      return !is_result || block.pool == 0 || !is_short_lived(block, device) ||
             block.place->activity.in_backward || is_in_jitted_call(*block.place);
    });
    const LargestLine line = largest_line(blocks);
    const std::optional<Frame> frame =
        line.place() != nullptr ? line_of(line.place()->origin) : std::nullopt;
    std::erase_if(blocks, [&](const Block& block) {
      const std::optional<Frame> own = line_of(block.place->origin);
      const std::optional<Frame> freed = line_of(device.places.at(block.death->stack).origin);
      // At the top of a script, only the line itself shows what belongs together.
      return !frame || !own ||
             (frame->function == "<module>"
                  ? own != frame || freed != frame
                  : own->function != frame->function || own->file != frame->file);
    });
    return blocks;
  }
};

}  // namespace vramtap::tools
