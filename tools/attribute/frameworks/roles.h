// What a stack was doing, in the terms of training a model.
#pragma once

#include "tools/attribute/origin.h"

namespace vramtap::tools {

enum class Role : uint8_t {
  kPlain,       // nothing that is recognised
  kForward,     // inside a call of a module
  kModelSetUp,  // making, moving or loading a model's weights
  kFileLoad,    // torch.load and the like: whatever the file holds
  kOptimizer,
  kOptimizerState,  // the part of an optimizer that only makes state
  kGradientReduce,  // a sharded model's gradients on their way to their owner
  kCommunication,
  kWorkspace,
  kScratch,
};

// Read from the names in a stack.
struct Activity {
  Role role = Role::kPlain;
  bool in_backward = false;  // in an autograd node, or the engine around the nodes
  bool is_kv_cache = false;  // a KV cache grows with each token by design
  bool is_probe = false;     // the framework is testing how much it can get, and expects refusals
};

Activity activity_of(const Stack& stack, const Origin& origin);

}  // namespace vramtap::tools
