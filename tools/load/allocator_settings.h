// The settings of PyTorch's caching allocator that decide where a block goes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tools/load/lifetime.h"

namespace vramtap::tools {

inline constexpr uint64_t kUnlimited = uint64_t{1} << 62;

struct AllocatorSettings {
  bool expandable = false;
  uint64_t max_split = kUnlimited;
  uint64_t max_unsplit_rounding = 20 * kMiB;
  uint64_t large_segment = 20 * kMiB;
  std::array<uint32_t, 16> divisions{};  // for each power of two from 1 MiB
  // Between free blocks of one size: the oldest segment (PyTorch 2.13 on), or the lowest address.
  bool prefers_oldest = false;
  bool rejects = false;  // throw_on_cudamalloc_oom, of which there is no model
  uint64_t expandable_range = uint64_t{1} << 44;

  [[nodiscard]] uint64_t block_for(uint64_t request) const;
  [[nodiscard]] uint64_t segment_for(uint64_t block) const;
  // Whether the `rest` of a free block is split off, when a block of that size is taken from it.
  [[nodiscard]] bool splits(uint64_t block, uint64_t rest) const {
    return block <= kMiB || expandable ? rest >= 512 : block < max_split && rest > kMiB;
  }
  bool operator==(const AllocatorSettings&) const = default;
};

// The effect of one text such as "max_split_size_mb:64". It always resets the first two settings,
// and changes the others only if it names them. What is not understood is ignored.
struct SettingsChange {
  uint64_t max_split = kUnlimited;
  std::array<uint32_t, 16> divisions{};
  std::optional<bool> expandable;
  std::optional<bool> rejects;
  std::optional<uint64_t> large_segment;
  std::optional<uint64_t> max_unsplit_rounding;

  explicit SettingsChange(std::string_view text);
  void apply_to(AllocatorSettings& settings) const;
};

// The settings of an allocator that starts with this text.
AllocatorSettings parse_settings(std::string_view text);

// `text` with `change` in place of the settings that decide placement. Others are kept.
std::string replace_placement(std::string_view text, std::string_view change);

// A damaged trace may hold any size, and the model's sums must not wrap.
constexpr uint64_t plausible(uint64_t bytes) { return std::min(bytes, uint64_t{1} << 50); }

constexpr uint64_t round_up(uint64_t bytes, uint64_t step) {
  return (bytes + step - 1) / step * step;
}

}  // namespace vramtap::tools
