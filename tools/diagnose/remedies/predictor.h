// What a device's work would need with any remedies, and how sure that is.
#pragma once

#include "tools/diagnose/finding.h"
#include "tools/predict/completion/completion.h"
#include "tools/predict/remedies/remedy.h"

namespace vramtap::tools {

struct PredictedNeed {
  uint64_t allocated = 0;
  Required required;         // always an estimate
  uint64_t likely_most = 0;  // most predictions are within half their error
};

class Predictor {
 public:
  // Null if the run's steps cannot be read, or if it leaks: no remedy holds then. `dry_margin`
  // is that of a dry run's need.
  static std::shared_ptr<const Predictor> of(const ProcessDevice& device, const Need& need,
                                             const std::vector<Finding>& findings,
                                             Margin dry_margin, size_t most_blocks);

  [[nodiscard]] const Workload& workload() const { return workload_; }
  // Nothing unless the job died of an OOM.
  [[nodiscard]] const std::optional<Completion>& completion() const { return completion_; }
  [[nodiscard]] const PredictedNeed& plain() const { return plain_; }
  [[nodiscard]] Obstacle obstacle(RemedyKind kind) const {
    return obstacles_[static_cast<size_t>(kind)];
  }
  // Healthy code has a little dead memory that its user cannot free. So `free-dead` is offered
  // only with the finding, though it can be asked for without.
  [[nodiscard]] bool is_offered(RemedyKind kind) const {
    return obstacle(kind) == Obstacle::kNone && (kind != RemedyKind::kFreeDead || dead_is_finding_);
  }
  // What `free-dead` frees.
  [[nodiscard]] const DeadMemory& dead() const { return dead_; }
  [[nodiscard]] Effect effect(const Remedies& remedies) const;

  // None of them may have an obstacle.
  [[nodiscard]] Workload changed_by(const Remedies& remedies) const;
  // Adds to `work` what the replay took.
  [[nodiscard]] PredictedNeed need_of(const Workload& changed, uint64_t* work = nullptr) const;

 private:
  Workload workload_;
  DeadMemory dead_;
  bool dead_is_finding_ = false;
  std::optional<Completion> completion_;
  Margin margin_;  // besides the error of the method
  PredictedNeed plain_;
  std::vector<Obstacle> obstacles_;
};

}  // namespace vramtap::tools
