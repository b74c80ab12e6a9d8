// What the tools know about each framework's pool, and the versions that have been checked.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "tools/load/catalog.h"

namespace vramtap::tools {

struct Framework {
  std::string_view pool;
  std::string_view title;
  // Remedies, as whole sentences. {variable} is share_variable_of() the pool.
  std::string_view to_give_back = "Have that pool give its cache back before this line.";
  std::string_view to_raise_limit = "Raise that pool's limit.";
  // Only for a pool that takes a share of the card at its first use. {share} and {megabytes} are
  // the amount that would have been enough.
  std::string_view to_take_less;

  [[nodiscard]] bool preallocates() const { return !to_take_less.empty(); }
};

inline constexpr Framework kFrameworks[] = {
    {"pytorch", "PyTorch", "Call torch.cuda.empty_cache() before this line.",
     "Raise the limit with torch.cuda.set_per_process_memory_fraction()."},
    {"cupy", "CuPy",
     "Call cupy.get_default_memory_pool().free_all_blocks() when CuPy's work is done.",
     "Raise the limit: the pool's set_limit(), or CUPY_GPU_MEMORY_LIMIT."},
    {"xla", "JAX (XLA)", "Set XLA_PYTHON_CLIENT_PREALLOCATE=false.",
     "Raise {variable}, which is 0.75 unless it is set.",
     "{variable}={share:.2f} should be enough."},
    {"tensorflow", "TensorFlow", "Set TF_FORCE_GPU_ALLOW_GROWTH=true.",
     "Raise the memory_limit, in MB, of its tf.config.LogicalDeviceConfiguration.",
     "tf.config.LogicalDeviceConfiguration(memory_limit={megabytes}) should be enough."},
    {"cuda_async", "cudaMallocAsync"},
    {"cuda_graph", "CUDA graph memory"},
};

inline Framework framework_of(std::string_view pool) {
  const Framework* found = std::ranges::find(kFrameworks, pool, &Framework::pool);
  return found != std::end(kFrameworks) ? *found : Framework{pool, pool};
}

// The variable that sets the pool's share of the card; empty if there is none. JAX 0.12 deprecates
// the first name, and refuses to start if both are set.
inline std::string_view share_variable_of(std::string_view pool, const Catalog& catalog) {
  constexpr std::string_view kOld = "XLA_PYTHON_CLIENT_MEM_FRACTION";
  constexpr std::string_view kNew = "XLA_CLIENT_MEM_FRACTION";
  if (pool != "xla") {
    return "";
  }
  const bool is_new = catalog.has_variable(kNew) || catalog.has_package_at_least("jax", 0, 12) ||
                      catalog.has_package_at_least("jaxlib", 0, 12);
  return is_new && !catalog.has_variable(kOld) ? kNew : kOld;
}

// The pool that predict/allocator models. Only it has settings that `fit` can try.
inline constexpr PoolId kModelledPool = PoolId::kPytorch;
inline constexpr std::string_view kModelledPoolName = "pytorch";
inline constexpr std::string_view kExpandableSetting = "expandable_segments:True";
// Every PyTorch reads the first, and prefers it to the second. Only some versions read the second.
inline constexpr std::string_view kAllocatorVariable = "PYTORCH_CUDA_ALLOC_CONF";
inline constexpr std::string_view kNewAllocatorVariable = "PYTORCH_ALLOC_CONF";
inline constexpr std::array<std::string_view, 3> kPoolVariables = {
    kNewAllocatorVariable, kAllocatorVariable, "PYTORCH_NO_CUDA_MEMORY_CACHING"};

// The setting that limits the rounding of pinned memory. Empty if the job's PyTorch lacks it.
inline std::string_view pinned_rounding_setting(const Catalog& catalog) {
  return catalog.has_package_at_least("torch", 2, 13) ? "pinned_max_round_threshold_mb" : "";
}

struct CheckedVersions {
  std::string_view package;
  std::pair<int, int> oldest;
  std::pair<int, int> newest;
};
inline constexpr CheckedVersions kCheckedVersions[] = {{"Python", {3, 9}, {3, 15}},
                                                       {"torch", {2, 0}, {2, 16}},
                                                       {"jax", {0, 11}, {0, 11}},
                                                       {"cupy", {14, 2}, {14, 2}},
                                                       {"tensorflow", {2, 22}, {2, 22}}};

}  // namespace vramtap::tools
