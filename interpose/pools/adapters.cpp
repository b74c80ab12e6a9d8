#include "interpose/pools/adapters.h"

#include "interpose/pools/pytorch.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {
namespace {

// Pools that are known only by who asks the driver: all that they reserve counts as allocated.
struct OpaquePool {
  PoolId id;
  std::string_view name;
  std::string_view path;  // part of the path of the pool's library
};

constexpr OpaquePool kOpaquePools[] = {
    {PoolId::kCupy, "cupy", "/cupy/cuda/memory."},
    {PoolId::kXla, "xla", "/xla_cuda_plugin."},
    {PoolId::kTensorflow, "tensorflow", "/libtensorflow_framework."},
};

// Any other library between a pool and the driver, such as cuBLAS, is asking for itself.
bool only_passes_on(const Module& module) {
  return module.name.starts_with("libcudart") ||
         std::string_view(module.path).find("/cupy_backends/cuda/api/") != std::string_view::npos;
}

void attribute_to_opaque_pool(Recording& recording, const NativeFrames& callers, Event& request) {
  for (const uint64_t frame : callers.view()) {
    const Module& module = module_table()[ring::module_of(frame)];
    if (module.path == nullptr) {
      return;
    }
    for (const OpaquePool& pool : kOpaquePools) {
      if (std::string_view(module.path).find(pool.path) != std::string_view::npos) {
        recording.define_pool(pool.id, pool.name, {.detail = Detail::kReserved});
        request.pool = pool.id;
        return;
      }
    }
    if (!only_passes_on(module)) {
      return;
    }
  }
}

}  // namespace

void attribute_to_pool(Recording& recording, const NativeFrames& callers, Event& request) {
  const Module* modules = module_table();
  for (const uint64_t frame : callers.view()) {
    if (const Module& module = modules[ring::module_of(frame)];
        module.name.starts_with("libc10_cuda")) {
      on_pytorch_request(recording, module, request);
      return;
    }
  }
  if (request.memory == Memory::kDevice) {
    attribute_to_opaque_pool(recording, callers, request);
  }
}

}  // namespace vramtap::interpose
