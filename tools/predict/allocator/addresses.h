// A model of where the driver puts a segment, which breaks ties between free blocks. It gives the
// recorded addresses until the replay diverges from the record, and then first fit or random ones.
#pragma once

#include <cstdint>
#include <map>

namespace vramtap::tools {

struct AddressOrder {
  uint64_t seed = 0;        // 0 is first fit
  bool from_start = false;  // for a dry run, whose recorded addresses are a guess themselves
};

class Addresses {
 public:
  struct Placement {
    bool descends = true;
    bool always_as_recorded = false;
    AddressOrder order;
  };

  explicit Addresses(Placement placement);

  // The recorded run got this segment for the request that comes next.
  void expect(uint64_t address, uint64_t size);
  // The request is over.
  void end_request();

  uint64_t take(uint64_t size);
  uint64_t take_range();
  // Where the recorded run mapped pages for this request, if it is being followed. Else 0.
  [[nodiscard]] uint64_t recorded_pages() const {
    return placement_.always_as_recorded && expected_size_ != 0 ? expected_address_ : 0;
  }
  void give_back(uint64_t address, uint64_t size);

 private:
  // Mirrors the addresses of a driver that allocates downward, so that new space is always above.
  [[nodiscard]] uint64_t flip(uint64_t address, uint64_t size) const;
  void occupy(uint64_t start, uint64_t size);

  Placement placement_;
  bool has_diverged_ = false;
  uint64_t expected_address_ = 0;
  uint64_t expected_size_ = 0;
  uint64_t edge_ = 0;
  uint64_t first_ = UINT64_MAX;
  uint64_t held_ = 0;
  std::map<uint64_t, uint64_t> gaps_;  // flipped start and end of what was given back
};

}  // namespace vramtap::tools
