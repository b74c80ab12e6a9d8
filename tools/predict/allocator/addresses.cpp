#include "tools/predict/allocator/addresses.h"

#include <algorithm>
#include <utility>

#include "tools/predict/allocator/hash.h"

namespace vramtap::tools {

Addresses::Addresses(Placement placement) : placement_(placement) {
  if (placement.order.from_start) {
    has_diverged_ = true;
    first_ = 0;
    edge_ = uint64_t{1} << 44;
  }
}

uint64_t Addresses::flip(uint64_t address, uint64_t size) const {
  constexpr uint64_t kTop = uint64_t{1} << 62;
  return placement_.descends ? kTop - address - size : address;
}

void Addresses::expect(uint64_t address, uint64_t size) {
  if (expected_size_ == 0) {
    expected_address_ = address;
    expected_size_ = size;
  }
}

void Addresses::end_request() { has_diverged_ |= std::exchange(expected_size_, 0) != 0; }

void Addresses::occupy(uint64_t start, uint64_t size) {
  const uint64_t end = start + size;
  edge_ = std::max(edge_, end);
  first_ = std::min(first_, start);
  auto gap = gaps_.upper_bound(start);
  for (gap = gap != gaps_.begin() ? std::prev(gap) : gap; gap != gaps_.end() && gap->first < end;) {
    const auto [gap_start, gap_end] = *gap;
    if (gap_end <= start) {
      ++gap;
      continue;
    }
    gap = gaps_.erase(gap);
    if (gap_start < start) {
      gaps_[gap_start] = start;
    }
    if (end < gap_end) {
      gaps_[end] = gap_end;
    }
  }
}

uint64_t Addresses::take(uint64_t size) {
  has_diverged_ |= std::exchange(expected_size_, 0) != size;
  held_ += size;
  if (has_diverged_ && placement_.order.seed != 0) {
    // It depends only on the state, so a job that repeats itself gets the same addresses again.
    const uint64_t first = std::min(first_, edge_);
    const uint64_t span = std::max(edge_ - first, size);
    return flip(first + mix(mix(mix(placement_.order.seed, size), held_), 1) % (span + span / 4),
                size);
  }
  uint64_t start = flip(expected_address_, size);
  if (has_diverged_ && !(placement_.always_as_recorded && expected_address_ != 0)) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& one) {
      return one.second - one.first >= size || one.second == edge_;
    });
    start = gap != gaps_.end() ? gap->first : edge_;
  }
  expected_address_ = 0;
  occupy(start, size);
  return flip(start, size);
}

uint64_t Addresses::take_range() {
  expected_size_ = 0;
  return placement_.always_as_recorded ? std::exchange(expected_address_, 0) : 0;
}

void Addresses::give_back(uint64_t address, uint64_t size) {
  held_ -= size;
  if (has_diverged_ && placement_.order.seed != 0) {
    return;
  }
  uint64_t start = flip(address, size);
  uint64_t end = start + size;
  if (const auto next = gaps_.find(end); next != gaps_.end()) {
    end = next->second;
    gaps_.erase(next);
  }
  if (const auto after = gaps_.lower_bound(start);
      after != gaps_.begin() && std::prev(after)->second == start) {
    start = std::prev(after)->first;
  }
  gaps_[start] = end;
}

}  // namespace vramtap::tools
