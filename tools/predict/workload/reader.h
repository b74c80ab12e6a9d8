#pragma once

#include "tools/predict/need.h"
#include "tools/predict/workload/workload.h"

namespace vramtap::tools {

// The lifetimes of one device's modelled pool that decide its need.
struct ChosenLifetime {
  Lifetime life;
  Position death = kNever;
  bool is_carried_over = false;  // it was made in a pass that was left out, and outlived that
};

// Steps repeat, so this keeps only the passes that bring something new, each with the next one: a
// line that has not allocated before, or a higher peak. It stops at an OOM that ended the job.
// In order of birth. Empty if there are too many.
std::vector<ChosenLifetime> choose_lifetimes(const ProcessDevice& device, const Excerpt& excerpt,
                                             size_t most);

// The request at which the job died, if it did, is the last block. `dead_stacks` made the blocks
// that get a `last_use`. Nothing if the run was not replayed, has CUDA graphs, or is too varied.
std::optional<Workload> read_workload(const ProcessDevice& device, const Need& need,
                                      const std::set<uint32_t>& dead_stacks, size_t most_blocks);

// Gives the model its weights and layers, and finds what it takes several blocks to see: which are
// copies of weights, and which are saved only for a weight's gradient.
void annotate(Workload& workload, Model& model);

// The facts that no single stack shows.
void find_job_facts(Workload& workload, JobFacts& facts);

}  // namespace vramtap::tools
