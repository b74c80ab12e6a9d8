// What each file in findings/ builds on.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "tools/attribute/process_device.h"
#include "tools/attribute/retainers.h"
#include "tools/attribute/sites.h"
#include "tools/diagnose/thresholds.h"

namespace vramtap::tools {

// The peak of allocated bytes once a finding's remedy is applied.
struct PredictedPeak {
  uint64_t bytes = 0;
  bool is_best_case = false;  // it may be higher, for one because the peak may move elsewhere
};

// A finding derives from this, and adds the facts that its wording needs. It also has:
//   kName   its kind in JSON, which never changes
//   kRank   findings are shown in rising order of this
//   find()  which looks for it on a ProcessDevice
struct FindingBase {
  uint64_t bytes = 0;
  const Place* place = nullptr;  // where the memory was allocated
  const pb::Shape* shape = nullptr;
  const pb::Retainer* retainer = nullptr;
  std::optional<PredictedPeak> predicted{};
};

inline FindingBase blame(const LargestLine& line, uint64_t bytes) {
  return {bytes, line.place(), line.shape(), main_retainer(line.blocks)};
}

inline FindingBase blame(const pb::Block& block, uint64_t bytes, const ProcessDevice& device) {
  return {bytes, &device.places.at(block.stack()), device.catalog().shape(block.shape())};
}

// Calls find(input) on each struct that `Variant` lists, and returns what they found, by rank.
template <class Variant, class Input>
std::vector<Variant> find_each(const Input& input) {
  std::vector<Variant> all;
  const auto add = [&](auto found) {
    if (found) {
      all.emplace_back(*found);
    }
  };
  [&]<class... Kinds>(const std::variant<Kinds...>*) {
    (add(Kinds::find(input)), ...);
  }(all.data());
  std::ranges::stable_sort(all, {}, [](const Variant& one) {
    return std::visit([](const auto& kind) { return kind.kRank; }, one);
  });
  return all;
}

}  // namespace vramtap::tools
