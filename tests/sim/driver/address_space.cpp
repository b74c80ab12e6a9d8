#include "driver/address_space.h"

#include "machine/settings.h"

namespace sim {

AddressRange::~AddressRange() { space_.give_back(start_, size_); }

std::shared_ptr<AddressRange> AddressSpace::take(uint64_t size, uint64_t alignment) {
  if (size > size_ || alignment > size_) {
    return nullptr;
  }
  size = round_up(size, alignment);
  for (const auto& gap : gaps_) {
    const auto [gap_start, gap_size] = gap;  // A copy: the gap is erased below.
    const uint64_t start = round_up(gap_start, alignment);
    const uint64_t gap_end = gap_start + gap_size;
    if (start + size > gap_end) {
      continue;
    }
    gaps_.erase(gap_start);
    if (gap_start < start) {
      gaps_[gap_start] = start - gap_start;
    }
    if (start + size < gap_end) {
      gaps_[start + size] = gap_end - (start + size);
    }
    return std::make_shared<AddressRange>(*this, start, size);
  }
  return nullptr;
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

}  // namespace sim
