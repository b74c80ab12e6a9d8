// What each file in hints/ builds on. A hint is general advice for a job that simply does not fit,
// where no remedy can be predicted: it needs neither PyTorch nor a replay. Of those whose find()
// accepts the shortage, the one with the lowest kRank is given.
#pragma once

#include "tools/diagnose/finding_base.h"
#include "tools/diagnose/oom/account.h"

namespace vramtap::tools {

// Some of what was in use at an OOM.
struct Part {
  uint64_t bytes;
  bool is_most;  // it is more than half
};

struct Shortage {
  const ProcessDevice& device;
  const Failure& oom;
  const CardAccount& account;

  [[nodiscard]] Part part(std::initializer_list<Category> categories) const {
    uint64_t bytes = 0;
    for (const Category category : categories) {
      bytes += account.categories[category];
    }
    return {bytes, bytes > account.in_use / 2};
  }
  // These three add up to what was in use.
  [[nodiscard]] Part batch() const {
    return part({Category::kActivations, Category::kTemporaries});
  }
  [[nodiscard]] Part model() const {
    return part({Category::kParameters, Category::kGradients, Category::kOptimizer});
  }
  [[nodiscard]] uint64_t rest() const { return account.in_use - batch().bytes - model().bytes; }

  [[nodiscard]] bool batch_is_largest() const {
    return batch().bytes != 0 && batch().bytes >= std::max(model().bytes, rest());
  }
  [[nodiscard]] bool batch_is_small() const {
    return batch().bytes < threshold::kFewActivations.of(account.in_use);
  }
  [[nodiscard]] uint64_t training_state() const {
    return part({Category::kGradients, Category::kOptimizer}).bytes;
  }
};

}  // namespace vramtap::tools
