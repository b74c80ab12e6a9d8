#include "interpose/null_device/driver/address_space.h"

#include <algorithm>
#include <ranges>

#include "interpose/null_device/machine/settings.h"

namespace null_device {

AddressRange::~AddressRange() { space_.give_back(start_, size_); }

std::shared_ptr<AddressRange> AddressSpace::take(uint64_t size, uint64_t alignment) {
  if (size > size_ || alignment > size_) {
    return nullptr;
  }
  size = round_up(size, alignment);
  const auto fits = [&](const auto& gap) {
    return round_up(gap.first, alignment) + size <= gap.first + gap.second;
  };
  const auto first_that_fits = [&](const auto& gaps) {
    const auto gap = std::ranges::find_if(gaps, fits);
    return gap != gaps.end() ? &*gap : nullptr;
  };
  const auto* gap =
      descends_ ? first_that_fits(std::views::reverse(gaps_)) : first_that_fits(gaps_);
  if (gap == nullptr) {
    return nullptr;
  }
  const uint64_t gap_start = gap->first;
  const uint64_t gap_end = gap_start + gap->second;
  const uint64_t start =
      descends_ ? (gap_end - size) / alignment * alignment : round_up(gap_start, alignment);
  gaps_.erase(gap_start);
  if (gap_start < start) {
    gaps_[gap_start] = start - gap_start;
  }
  if (start + size < gap_end) {
    gaps_[start + size] = gap_end - (start + size);
  }
  return std::make_shared<AddressRange>(*this, start, size);
}

std::shared_ptr<AddressRange> AddressSpace::take(uint64_t size) {
  return take(size, size > kMiB ? 2 * kMiB : 512);
}

void AddressSpace::give_back(uint64_t start, uint64_t size) {
  auto next = gaps_.lower_bound(start);
  if (next != gaps_.end() && next->first == start + size) {
    size += next->second;
    next = gaps_.erase(next);
  }
  if (next != gaps_.begin()) {
    auto& [previous_start, previous_size] = *std::prev(next);
    if (previous_start + previous_size == start) {
      previous_size += size;
      return;
    }
  }
  gaps_[start] = size;
}

}  // namespace null_device
