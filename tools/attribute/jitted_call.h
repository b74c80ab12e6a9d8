// The buffers of the call of a compiled JAX function that was running at some instant.
#pragma once

#include <optional>

#include "tools/attribute/categories.h"

namespace vramtap::tools {

struct JittedCall {
  const Place* place = nullptr;
  uint64_t outputs = 0;
  uint64_t temporaries = 0;
  // Those that were seen in use by it, or that an output replaced. A CUDA graph hides the others.
  uint64_t inputs = 0;
  // The outputs that each have an input of their size which the job dropped after the call.
  uint64_t donatable = 0;
  uint64_t largest_donatable = 0;
};

// Nothing unless such a call made the youngest of these blocks, and launches were being watched.
std::optional<JittedCall> jitted_call_at(const Blocks& blocks, const pb::DeviceSummary& device);

}  // namespace vramtap::tools
