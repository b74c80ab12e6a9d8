// How far a real card's figure may lie from that of a dry run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "proto/ring/dry_fact.h"

namespace vramtap::tools {

struct Margin {
  uint64_t below = 0;  // either may be kUnknownMargin
  uint64_t above = 0;

  Margin& operator+=(const Margin& other) {
    below += std::min(other.below, kUnknownMargin - below);
    above += std::min(other.above, kUnknownMargin - above);
    return *this;
  }
  [[nodiscard]] uint64_t lowest(uint64_t bytes) const { return bytes - std::min(below, bytes); }
  // Nothing if something is not modelled.
  [[nodiscard]] std::optional<uint64_t> highest(uint64_t bytes) const {
    return above < kUnknownMargin - bytes ? std::optional(bytes + above) : std::nullopt;
  }
  [[nodiscard]] bool is_zero() const { return below == 0 && above == 0; }
};

}  // namespace vramtap::tools
