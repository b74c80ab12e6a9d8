// Predicts a run at another batch size. It learns from a few runs how each allocation scales. It
// resizes a recorded log, and reads no events again, since a search tries many batch sizes.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tools/attribute/process_device.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

// Pairs of positions with equal keys, rising in both. Either may have any stretch that the other
// lacks, such as a workspace or more steps.
std::vector<std::pair<size_t, size_t>> align(std::span<const uint64_t> first,
                                             std::span<const uint64_t> second);

// How one allocation's size follows the batch size.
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

// Its message is a sentence for the user.
class CannotScale : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct SizedRun {
  uint64_t batch;
  const ProcessDevice& device;
};

class BatchScaler {
 public:
  // `samples` are in rising order of batch, and the last one's log is scaled. Throws CannotScale.
  explicit BatchScaler(const std::vector<SizedRun>& samples);

  [[nodiscard]] ReplayLog log_at(uint64_t batch) const;
  [[nodiscard]] bool grows() const { return grows_; }
  // The worst relative error in a smaller run's allocated peak, when the log is scaled down to it.
  [[nodiscard]] double error() const { return error_; }

 private:
  void learn_from(const SizedRun& sample, const SizedRun& base);
  void check_against(const SizedRun& sample);

  ReplayLog log_;
  std::vector<std::pair<size_t, SizeCurve>> curves_;  // for each event that allocates, in order
  bool grows_ = false;
  double error_ = 0;
};

}  // namespace vramtap::tools
