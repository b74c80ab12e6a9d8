// Carries on the step in which a job ran out of memory, to learn its whole need.
#pragma once

#include "tools/predict/workload/workload.h"

namespace vramtap::tools {

// What was added, and on what grounds. output/text/remedies.cpp has the words.
struct Completion {
  Stage died_in = Stage::kOther;
  bool is_first_step = false;
  bool is_whole = false;       // otherwise it only gets past the request that failed
  bool repeats_pass = false;   // the rest of the pass is like the one before
  size_t layers = 0;           // that had not run, each like the last that had
  bool scales_layers = false;  // some of those are in a later stage, and of another size
  uint64_t loss_classes = 0;   // a cross-entropy over this many was added
  uint64_t gradients = 0;      // bytes
  uint64_t state = 0;          // bytes
  bool is_fused = false;       // the optimizer is taken to make no temporaries
};

// The workload's last block must be the request that failed.
Completion complete_step(Workload& workload);

// ---- Its parts. Each appends to the workload, and settles it.

// The layers that had not run, the head and the loss (forward.cpp). False if what was still to
// run is unlike all that had.
bool complete_forward(Workload& workload, Completion& completion);

// The weights that backward gives a gradient, by what a census saw of the graph (trained.cpp).
PlannedBlocks trained_weights(Workload& workload);

// The rest of a backward pass that has no earlier one to follow (backward.cpp).
void complete_backward(Workload& workload, const PlannedBlocks& trained, Completion& completion);

// The rest of the last pass, after the one before it (repeat.cpp). False if they are not alike.
bool complete_like_last_pass(Workload& workload);

}  // namespace vramtap::tools
