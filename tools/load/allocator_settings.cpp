#include "tools/load/allocator_settings.h"

#include <bit>
#include <cctype>
#include <charconv>
#include <vector>

namespace vramtap::tools {
namespace {

struct Entry {
  std::string key;
  std::string value;
};

// "a:1,b:[2:3,4:5]" has two.
std::vector<Entry> entries_in(std::string_view text) {
  std::vector<Entry> entries(1);
  bool in_value = false;
  bool in_list = false;
  for (const char letter : text) {
    in_list = letter == '[' || (in_list && letter != ']');
    if (letter == ',' && !in_list) {
      entries.emplace_back();
      in_value = false;
    } else if (letter == ':' && !in_value) {
      in_value = true;
    } else if (std::isspace(static_cast<unsigned char>(letter)) == 0) {
      (in_value ? entries.back().value : entries.back().key) += letter;
    }
  }
  return entries;
}

uint32_t number_in(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

size_t interval_of(uint64_t mebibytes) {
  return std::min<size_t>(std::bit_width(std::max<uint64_t>(mebibytes, 1)) - 1, 15);
}

void parse_divisions(std::string_view value, std::array<uint32_t, 16>& divisions) {
  if (!value.starts_with('[') || !value.ends_with(']')) {
    divisions.fill(number_in(value));
    return;
  }
  size_t next = 0;
  for (const auto& [size, count] : entries_in(value.substr(1, value.size() - 2))) {
    // The first also holds for all smaller sizes, and ">" for all larger ones.
    const size_t end = size == ">" ? divisions.size() : interval_of(number_in(size)) + 1;
    const size_t start = size == ">" || next == 0 ? next : end - 1;
    std::fill(divisions.begin() + start, divisions.begin() + end, number_in(count));
    next = end;
  }
}

}  // namespace

uint64_t AllocatorSettings::block_for(uint64_t request) const {
  constexpr uint64_t kSmallest = 512;
  const uint64_t count = std::bit_floor(divisions[interval_of(request / kMiB)]);
  return round_up(std::max(request, kSmallest), count > 1 && request > kSmallest * count
                                                    ? std::bit_floor(request) / count
                                                    : kSmallest);
}

uint64_t AllocatorSettings::segment_for(uint64_t block) const {
  return block <= kMiB ? 2 * kMiB : block < 10 * kMiB ? large_segment : round_up(block, 2 * kMiB);
}

SettingsChange::SettingsChange(std::string_view text) {
  for (const auto& [key, value] : entries_in(text)) {
    const uint64_t bytes = number_in(value) * kMiB;
    if (key == "expandable_segments") {
      expandable = value == "True";
    } else if (key == "throw_on_cudamalloc_oom") {
      rejects = value == "True";
    } else if (key == "max_split_size_mb" && bytes != 0) {
      max_split = bytes;
    } else if (key == "max_non_split_rounding_mb" && bytes != 0) {
      max_unsplit_rounding = bytes;
    } else if (key == "large_segment_size_mb" && bytes > 10 * kMiB) {
      large_segment = bytes;
    } else if (key == "roundup_power2_divisions") {
      parse_divisions(value, divisions);
    }
  }
}

void SettingsChange::apply_to(AllocatorSettings& settings) const {
  settings.max_split = max_split;
  settings.divisions = divisions;
  settings.expandable = expandable.value_or(settings.expandable);
  settings.rejects = rejects.value_or(settings.rejects);
  settings.large_segment = large_segment.value_or(settings.large_segment);
  settings.max_unsplit_rounding = max_unsplit_rounding.value_or(settings.large_segment);
}

AllocatorSettings parse_settings(std::string_view text) {
  AllocatorSettings settings;
  SettingsChange(text).apply_to(settings);
  return settings;
}

std::string replace_placement(std::string_view text, std::string_view change) {
  std::string result(change);
  for (const auto& [key, value] : entries_in(text)) {
    if (!key.empty() && key != "expandable_segments" && key != "max_split_size_mb" &&
        key != "roundup_power2_divisions" && key != "backend") {
      result.append(",").append(key).append(":").append(value);
    }
  }
  return result;
}

}  // namespace vramtap::tools
