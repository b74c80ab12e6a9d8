// The model's tensors are there twice, going by their shapes. `bytes` is the second set.
#pragma once

#include <map>

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"
#include "tools/predict/split_levels.h"

namespace vramtap::tools {

struct SecondCopy : FindingBase {
  static constexpr std::string_view kName = "second_copy";
  static constexpr int kRank = 32;
  enum class Form : uint8_t { kFrozenModel, kPlainTensors, kGradientBuckets };
  Form form;
  KeptGroup copy;
  KeptGroup weights;

  static std::optional<SecondCopy> find(const ProcessDevice& device) {
    Blocks trained;
    Blocks gradients;
    std::map<std::pair<Form, std::string>, Blocks> candidates;
    for (const Block& block : device.blocks) {
      if (block.category == Category::kGradients) {
        gradients.push_back(block);
      } else if (block.retainer == nullptr) {
        continue;
      } else if (block.category == Category::kParameters && is_in_optimizer(*block.retainer)) {
        trained.push_back(block);
      } else if (block.category == Category::kParameters) {
        candidates[{Form::kFrozenModel, model_of(*block.retainer)}].push_back(block);
      } else if (is_gradient_bucket(*block.retainer)) {
        candidates[{Form::kGradientBuckets, ""}].push_back(block);
      } else if (block.category == Category::kOther && block.usage == Usage::kIdle) {
        // One that each step uses may be the state of an optimizer that is not recognised.
        candidates[{Form::kPlainTensors, model_of(*block.retainer)}].push_back(block);
      }
    }
    for (const auto& [key, blocks] : candidates) {
      const bool is_copy =
          key.first == Form::kGradientBuckets
              ? add_up(gradients).total() >= threshold::kSameTensors.of(add_up(blocks).total())
              : have_same_shapes(blocks, trained);
      if (std::optional<SecondCopy> found =
              is_copy ? judge(key.first, blocks, trained, device) : std::nullopt) {
        return found;
      }
    }
    return std::nullopt;
  }

  // The frozen layers of a model have the shapes of its trained ones, but the same paths too.
  static bool have_same_shapes(const Blocks& blocks, const Blocks& trained) {
    std::multiset<std::string> shapes;
    std::set<std::string> paths;
    for (const Block& block : trained) {
      shapes.insert(shape_key(block.shape));
      paths.insert(path_of(*block.retainer));
    }
    uint64_t same = 0;
    for (const Block& block : blocks) {
      if (block.shape != nullptr && !paths.contains(path_of(*block.retainer)) &&
          shapes.extract(shape_key(block.shape))) {
        same += block.size;
      }
    }
    return same >=
           threshold::kSameTensors.of(std::max(add_up(blocks).total(), add_up(trained).total()));
  }

  static std::optional<SecondCopy> judge(Form form, const Blocks& blocks, const Blocks& trained,
                                         const ProcessDevice& device) {
    const LargestLine line = largest_line(blocks, [](const Block&) { return true; });
    const std::optional<KeptGroup> copy = kept_together(blocks);
    const std::optional<KeptGroup> weights = kept_together(trained);
    const uint64_t allocated = device.snapshot->allocated();
    if (!copy || !weights || line.total < threshold::kSecondCopy.of(allocated)) {
      return std::nullopt;
    }
    SecondCopy finding{blame(line, line.total), form, *copy, *weights};
    if (!device.oom) {
      finding.predicted =
          predict(form, blocks, device).value_or(PredictedPeak{allocated - line.total, true});
    }
    return !finding.predicted ||
                   finding.predicted->bytes + threshold::kSecondCopy.of(allocated) <= allocated
               ? std::optional(finding)
               : std::nullopt;
  }

  // Buckets stay, and the gradients become views of them. The weights may share the copy's stacks.
  static std::optional<PredictedPeak> predict(Form form, const Blocks& blocks,
                                              const ProcessDevice& device) {
    const LifetimeAttributor attribute(device);
    std::set<std::pair<uint64_t, uint64_t>> own;
    for (const Block& block : blocks) {
      own.emplace(block.birth.time, block.address);
    }
    const std::optional<SplitLevels> levels = SplitLevels::read(device, [&](const Lifetime& life) {
      const bool goes = form == Form::kGradientBuckets
                            ? attribute(life).category == Category::kGradients
                            : own.contains({life.birth.time, life.address});
      return goes ? std::optional(life.birth.sequence - 1) : std::nullopt;
    });
    return levels ? std::optional(PredictedPeak{levels->peak_without_part()}) : std::nullopt;
  }
};

}  // namespace vramtap::tools
