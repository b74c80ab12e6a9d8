// Hands out addresses with no memory behind them. First fit, so that a freed address comes back at
// once: the hardest case for a tool that keys on addresses.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace null_device {

constexpr uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

// Far below where Linux puts programs, heaps and libraries. The addresses of graphs come second.
constexpr uint64_t kFirstDeviceAddress = uint64_t{16} << 40;
constexpr uint64_t kAddressBytes = uint64_t{32} << 40;
constexpr uint64_t kGraphAddressBytes = uint64_t{8} << 40;

class AddressSpace;

// Gives its addresses back when destroyed.
class AddressRange {
 public:
  AddressRange(AddressSpace& space, uint64_t start, uint64_t size)
      : space_(space), start_(start), size_(size) {}
  ~AddressRange();
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;

  uint64_t start() const { return start_; }

 private:
  AddressSpace& space_;
  uint64_t start_;
  uint64_t size_;
};

class AddressSpace {
 public:
  // A real driver on Linux gives the highest addresses first.
  AddressSpace(uint64_t start, uint64_t size, bool descends = false)
      : start_(start), size_(size), descends_(descends), gaps_{{start, size}} {}

  // Null when nothing fits.
  std::shared_ptr<AddressRange> take(uint64_t size, uint64_t alignment);
  // With the alignment that cuMemAlloc gives to a request of this size.
  std::shared_ptr<AddressRange> take(uint64_t size);

  bool contains(uint64_t address) const { return address - start_ < size_; }

 private:
  friend class AddressRange;
  void give_back(uint64_t start, uint64_t size);

  uint64_t start_;
  uint64_t size_;
  bool descends_;
  std::map<uint64_t, uint64_t> gaps_;  // start -> size
};

// In a map from start addresses to things with a `size`: the one that covers `address`, or end().
template <class Map>
auto find_covering(Map& map, uint64_t address) {
  auto entry = map.upper_bound(address);
  if (entry == map.begin()) {
    return map.end();
  }
  --entry;
  return address - entry->first < entry->second.size ? entry : map.end();
}

template <class Map>
bool overlaps(Map& map, uint64_t start, uint64_t size) {
  const auto next = map.lower_bound(start);
  const bool reaches_next = next != map.end() && next->first - start < size;
  return reaches_next || find_covering(map, start) != map.end();
}

}  // namespace null_device
