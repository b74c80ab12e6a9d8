// The same tensors are there twice, going by their shapes. `bytes` is the second set.
#pragma once

#include <map>

#include "tools/attribute/frameworks/calls.h"
#include "tools/diagnose/finding_base.h"
#include "tools/predict/split_levels.h"

namespace vramtap::tools {

struct SecondCopy : FindingBase {
  static constexpr std::string_view kName = "second_copy";
  static constexpr int kRank = 32;
  enum class Form : uint8_t { kFrozenModel, kIdleTensors, kGradientBuckets };
  Form form = Form::kGradientBuckets;
  // The paths that keep them. Both are empty for buckets.
  std::string copy;
  std::string original;

  static std::optional<SecondCopy> find(const ProcessDevice& device) {
    Blocks buckets;
    std::map<std::pair<std::string, bool>, Blocks>
        models;  // by variable, and whether it is trained
    std::map<std::string, Blocks> idle;
    for (const Block& block : device.blocks) {
      if (block.category == Category::kCommunication && block.pool != 0 &&
          is_in_data_parallel(*block.place)) {
        buckets.push_back(block);
      } else if (block.retainer != nullptr && block.category == Category::kParameters) {
        models[{model_of(*block.retainer), is_in_optimizer(*block.retainer)}].push_back(block);
      } else if (block.retainer != nullptr && block.category == Category::kOther &&
                 block.usage == Usage::kIdle) {
        idle[model_of(*block.retainer)].push_back(block);
      }
    }
    std::optional<SecondCopy> found;
    const uint64_t least = threshold::kSecondCopy.of(device.snapshot->allocated());
    const auto is_small = [&](const auto& entry) { return add_up(entry.second).total() < least; };
    std::erase_if(models, is_small);
    std::erase_if(idle, is_small);
    for (const auto& [key, original] : models) {
      for (const auto& [other, copy] : models) {
        const bool is_second =
            !other.second && (key.second || copy[0].birth.time > original[0].birth.time);
        if (!found && is_second && !is_updated(copy) && have_same_shapes(copy, original)) {
          found = judge(Form::kFrozenModel, copy, original, device);
        }
      }
      for (const auto& [variable, copy] : idle) {
        if (!found && have_same_shapes(copy, original)) {
          found = judge(Form::kIdleTensors, copy, original, device);
        }
      }
    }
    const bool has_both = add_up(device.blocks)[Category::kGradients] >=
                          threshold::kSameTensors.of(add_up(buckets).total());
    return found || !has_both ? found : judge(Form::kGradientBuckets, buckets, {}, device);
  }

  // Weights that something other than their own module uses are a running average, and no copy.
  static bool is_updated(const Blocks& weights) {
    const Block& largest = *std::ranges::max_element(weights, {}, &Block::size);
    return largest.used_at != nullptr && largest.used_at->activity.role != Role::kForward &&
           !largest.used_at->activity.in_backward;
  }

  // The frozen layers of a model have the shapes of its trained ones, but the same paths too.
  static bool have_same_shapes(const Blocks& copy, const Blocks& original) {
    std::multiset<std::string> shapes;
    std::set<std::string> paths;
    for (const Block& block : original) {
      shapes.insert(shape_key(block.shape));
      paths.insert(path_of(*block.retainer));
    }
    uint64_t same = 0;
    for (const Block& block : copy) {
      if (block.shape != nullptr && !paths.contains(path_of(*block.retainer)) &&
          shapes.extract(shape_key(block.shape))) {
        same += block.size;
      }
    }
    return same >=
           threshold::kSameTensors.of(std::max(add_up(copy).total(), add_up(original).total()));
  }

  static std::optional<SecondCopy> judge(Form form, const Blocks& copy, const Blocks& original,
                                         const ProcessDevice& device) {
    const LargestLine line = largest_line(copy);
    const uint64_t allocated = device.snapshot->allocated();
    const uint64_t least = threshold::kSecondCopy.of(allocated);
    if (line.total < least) {
      return std::nullopt;
    }
    SecondCopy finding{blame(line, line.total), form,
                       kept_together(copy).value_or(KeptGroup{}).path,
                       kept_together(original).value_or(KeptGroup{}).path};
    if (device.oom) {
      return finding;
    }
    finding.predicted =
        predict(form, copy, device).value_or(PredictedPeak{allocated - line.total, true});
    return finding.predicted->bytes + least <= allocated ? std::optional(finding) : std::nullopt;
  }

  // Buckets stay, and the gradients become views of them. A copy may share its stacks with the
  // original, so its blocks are known by their births.
  static std::optional<PredictedPeak> predict(Form form, const Blocks& copy,
                                              const ProcessDevice& device) {
    const LifetimeAttributor attribute(device);
    std::set<std::pair<uint64_t, uint64_t>> births;
    for (const Block& block : copy) {
      births.emplace(block.birth.time, block.address);
    }
    const std::optional<SplitLevels> levels =
        SplitLevels::read(device, [&](const Lifetime& life, SplitLevels::Births /*births*/) {
          const bool goes = form == Form::kGradientBuckets
                                ? attribute(life).category == Category::kGradients
                                : births.contains({life.birth.time, life.address});
          return goes ? std::optional(life.birth.sequence - 1) : std::nullopt;
        });
    return levels ? std::optional(PredictedPeak{levels->peak_without_part()}) : std::nullopt;
  }
};

}  // namespace vramtap::tools
