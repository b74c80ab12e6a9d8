// Parts of a run that the job has named. They may nest and overlap, on any threads.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "collector/ledger/accounts.h"

namespace vramtap::ledger {

// The allocated bytes of one device at a region's start, peak and end.
struct RegionUsage {
  uint64_t start = 0;
  uint64_t peak = 0;
  uint64_t end = 0;
};
using RegionUsageByDevice = std::map<DeviceOrdinal, RegionUsage>;

class Regions {
 public:
  explicit Regions(Accounts& accounts) : accounts_(accounts) {}

  void begin(const Event& event);
  void end(const Event& event);

  // The region's figures so far. Nothing unless a region with that number is open.
  [[nodiscard]] std::optional<RegionUsageByDevice> measure(uint64_t number) const;

  void write(pb::Summary& out) const;

 private:
  struct OpenRegion {
    std::optional<size_t> row;
    RegionUsageByDevice usage_by_device;  // up to the last start or end of any region
  };

  [[nodiscard]] RegionUsageByDevice usage_so_far(const OpenRegion& region) const;
  void update_open_regions();
  static void add(const RegionUsageByDevice& usage_by_device, pb::Region& row);

  Accounts& accounts_;
  std::map<uint64_t, OpenRegion> open_;  // by number
  std::vector<pb::Region> rows_;
  std::unordered_map<uint32_t, size_t> row_of_name_;
  uint64_t left_out_ = 0;
};

}  // namespace vramtap::ledger
