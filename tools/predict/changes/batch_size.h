// Another batch size. It learns from runs at a few sizes how each allocation scales, and resizes
// those of a recorded log, since a search for the largest batch tries many sizes.
#pragma once

#include <stdexcept>

#include "tools/attribute/process_device.h"
#include "tools/predict/changes/size_curve.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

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
