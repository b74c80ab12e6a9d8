#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace vramtap::ledger {

// A set of addresses that only grows.
class AddressRanges {
 public:
  void add(uint64_t start, uint64_t size) {
    uint64_t end = end_of(start, size);
    if (ends_.size() == kMostRanges) {  // one range that covers them all takes their place
      start = std::min(start, ends_.begin()->first);
      end = std::max(end, ends_.rbegin()->second);
    }
    auto next = first_ending_after(start);
    for (; next != ends_.end() && next->first <= end; next = ends_.erase(next)) {
      start = std::min(start, next->first);
      end = std::max(end, next->second);
    }
    ends_[start] = end;
  }

  [[nodiscard]] bool overlaps(uint64_t start, uint64_t size) const {
    const auto next = first_ending_after(start);
    return next != ends_.end() && next->first < end_of(start, size);
  }

  [[nodiscard]] bool covers(uint64_t start, uint64_t size) const {
    const auto next = first_ending_after(start);
    return next != ends_.end() && next->first <= start && next->second >= end_of(start, size);
  }

  using Ends = std::map<uint64_t, uint64_t>;
  [[nodiscard]] const Ends& ends() const { return ends_; }

 private:
  static constexpr size_t kMostRanges = size_t{1} << 16;

  static uint64_t end_of(uint64_t start, uint64_t size) {
    return start + std::min(size, UINT64_MAX - start);
  }
  [[nodiscard]] Ends::const_iterator first_ending_after(uint64_t address) const {
    const auto after = ends_.upper_bound(address);
    return after != ends_.begin() && std::prev(after)->second > address ? std::prev(after) : after;
  }

  Ends ends_;  // by start
};

}  // namespace vramtap::ledger
