// Which of a float32 model's activations become bfloat16, and which casts that adds.
#pragma once

#include "tools/predict/workload/workload.h"

namespace vramtap::tools {

enum class Precision : uint8_t { kAutocast, kHalfWeights };

// Changes the blocks that follow the batch. The caller settles the workload, with `added`.
void lower_activations(Workload& workload, Precision precision, PlannedBlocks& added);

// True if most of the weights' bytes are float32.
bool has_float32_weights(const Workload& workload);

}  // namespace vramtap::tools
