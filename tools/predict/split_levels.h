// A run's allocated bytes after each birth, split into a part that a remedy changes and the rest.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tools/attribute/process_device.h"

namespace vramtap::tools {

class SplitLevels {
 public:
  // The stack of each birth so far, by sequence. Some numbers have no birth.
  using Births = std::span<const std::optional<uint32_t>>;
  // Given a lifetime at its end, returns the last birth at which it is still in the rest. Nothing
  // if it always is.
  using Choice = std::function<std::optional<uint64_t>(const Lifetime&, Births)>;

  // Nothing if the trace lacks events, or would take long to read.
  static std::optional<SplitLevels> read(const ProcessDevice& device, const Choice& choose);
  // The part is all that these stacks allocated.
  static std::optional<SplitLevels> read(const ProcessDevice& device,
                                         const std::set<uint32_t>& stacks);

  [[nodiscard]] uint64_t peak_without_part() const { return peak_with_part_over(UINT64_MAX); }
  [[nodiscard]] uint64_t peak_with_part_over(uint64_t divisor) const;

 private:
  struct Level {
    uint64_t all = 0;
    uint64_t part = 0;
  };
  std::vector<Level> levels_;  // by sequence
};

}  // namespace vramtap::tools
