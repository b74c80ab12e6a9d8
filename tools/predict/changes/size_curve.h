// How one allocation's size follows the batch size.
#pragma once

#include <cstdint>
#include <vector>

namespace vramtap::tools {

struct SizeCurve {
  struct Point {
    uint64_t batch;
    uint64_t bytes;
  };
  std::vector<Point> points;  // at least one, by rising batch
  // A workspace's size jumps when a library picks another algorithm, so it is not extrapolated far.
  bool is_scratch = false;

  [[nodiscard]] uint64_t bytes_at(uint64_t batch) const;
};

}  // namespace vramtap::tools
