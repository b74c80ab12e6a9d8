#include <algorithm>
#include <cmath>

#include "tools/predict/changes/batch_size.h"

namespace vramtap::tools {
namespace {

using Real = long double;
using Point = SizeCurve::Point;

Real slope(Point from, Point to) {
  return (static_cast<Real>(to.bytes) - from.bytes) / (static_cast<Real>(to.batch) - from.batch);
}

Real on_line(Point from, Point to, Real batch) {
  return to.bytes + slope(from, to) * (batch - to.batch);
}

// A curve that flattens is not followed, since it would turn down.
Real on_parabola(Point first, Point from, Point to, Real batch) {
  const Real bend = (slope(from, to) - slope(first, from)) / (to.batch - first.batch);
  return on_line(from, to, batch) +
         std::max<Real>(bend, 0) * (batch - to.batch) * (batch - from.batch);
}

// True if it grows clearly faster than in proportion. The margin is for sizes such as length - 1.
bool is_steep(Point from, Point to) {
  return std::log(static_cast<Real>(to.bytes) / from.bytes) >
         1.25L * std::log(static_cast<Real>(to.batch) / from.batch);
}

}  // namespace

uint64_t SizeCurve::bytes_at(uint64_t batch) const {
  const auto above = std::ranges::lower_bound(points, batch, {}, &Point::batch);
  if (above != points.end() && above->batch == batch) {
    return above->bytes;
  }
  const Real in_proportion = static_cast<Real>(points.back().bytes) * batch / points.back().batch;
  Real bytes = in_proportion;
  if (points.size() > 1) {
    const size_t last = std::clamp<size_t>(above - points.begin(), 1, points.size() - 1);
    const Point from = points[last - 1];
    const Point to = points[last];
    if (to.bytes <= from.bytes) {
      bytes = batch > to.batch ? to.bytes : from.bytes;
    } else if (is_scratch) {
      bytes = on_line(from, to, batch);
      bytes = batch > to.batch ? std::min(bytes, in_proportion) : bytes;
    } else if (points.size() > 2) {
      const size_t top = std::max<size_t>(last, 2);
      bytes = on_parabola(points[top - 2], points[top - 1], points[top], batch);
    } else {
      bytes = is_steep(from, to) ? on_parabola({0, 0}, from, to, batch) : on_line(from, to, batch);
    }
  }
  return static_cast<uint64_t>(std::llround(std::clamp<Real>(bytes, 1, 0x1p46L)));
}

}  // namespace vramtap::tools
