// What a stack was doing, in the terms of training a model.
#pragma once

#include <map>
#include <span>
#include <unordered_map>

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

// Many stacks share each frame, so it searches each name once. All stacks must be of one catalog.
class ActivityReader {
 public:
  Activity read(const Stack& stack, const Origin& origin);

 private:
  // What the names of some native frames show.
  struct NativeSigns {
    bool workspace = false;
    bool collective = false;
    bool engine = false;
    bool probe = false;
  };

  NativeSigns signs_in(std::span<const Frame> frames);
  Role role_in_python(std::span<const Frame> frames);

  // By where the catalog keeps the names: the function's, or the file's and the function's.
  std::unordered_map<const char*, NativeSigns> native_;
  std::map<std::pair<const char*, const char*>, std::optional<Role>> python_;
};

}  // namespace vramtap::tools
