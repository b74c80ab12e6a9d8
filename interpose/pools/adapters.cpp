#include "interpose/pools/adapters.h"

#include "interpose/pools/bfc.h"
#include "interpose/pools/guest.h"
#include "interpose/pools/pjrt.h"
#include "interpose/pools/pytorch.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {
namespace {

struct Adapter {
  GuestPool& pool;
  // Those that are not null are tried in turn.
  bool (*attach_to_blocks)(const Library&);
  bool (*attach_to_totals)(const Library&);
  std::string_view note_on_totals;
  std::string_view note_on_reserved;
  std::atomic<bool> was_tried;
};

constinit Adapter adapters[] = {
    {cupy_pool, nullptr, nullptr, "",  // it attaches when it is imported
     "This CuPy's pool is not one that vramtap knows, so only its reserved bytes are seen. A newer "
     "vramtap may know it."},
    {xla_pool, attach_to_xla_allocator, attach_to_pjrt,
     "This JAX's plugin is stripped, or newer than vramtap. Its totals and its peak are seen, but "
     "not its blocks: a site is only the call after which the total changed.",
     "This JAX's allocator is not one that vramtap knows, so only its reserved bytes are seen. A "
     "newer vramtap may know it."},
    {tensorflow_pool, attach_to_tensorflow_allocator, nullptr, "",
     "This TensorFlow's allocator is not one that vramtap knows, so only its reserved bytes are "
     "seen. A newer vramtap may know it."},
};

// Whether the module only passes a pool's request on to the driver. Any other library between the
// two, such as cuBLAS, is allocating for itself.
bool only_forwards_requests(const Module& module) {
  return module.name.starts_with("libcudart") ||
         std::string_view(module.path).find("/cupy_backends/cuda/api/") != std::string_view::npos;
}

const Adapter* adapter_behind(const NativeFrames& callers) {
  for (const uint64_t frame : callers.view()) {
    const Module& module = module_table()[ring::module_of(frame)];
    if (module.path == nullptr) {
      break;
    }
    for (const Adapter& adapter : adapters) {
      if (std::string_view(module.path).find(adapter.pool.path) != std::string_view::npos) {
        return &adapter;
      }
    }
    if (!only_forwards_requests(module)) {
      break;
    }
  }
  return nullptr;
}

// If a pool's blocks cannot be seen, its memory is recognised by the library that calls the driver.
void attribute_by_caller(Recording& recording, const NativeFrames& callers, Event& request) {
  const Adapter* adapter = adapter_behind(callers);
  if (adapter == nullptr || adapter->pool.detail == Detail::kBlocks) {
    return;
  }
  const bool has_totals = adapter->pool.detail == Detail::kTotals;
  define_guest(recording, adapter->pool);
  recording.note(has_totals ? adapter->note_on_totals : adapter->note_on_reserved);
  request.pool = adapter->pool.id;
  if (has_totals && request.kind != Kind::kDriverFailure) {
    request.flags |= flag::kAskedByPool | flag::kGuest;
  }
}

}  // namespace

void attach_to_pools() {
  for (Adapter& adapter : adapters) {
    const std::optional<Library> library = adapter.attach_to_blocks != nullptr && !adapter.was_tried
                                               ? find_library(adapter.pool.path)
                                               : std::nullopt;
    if (!library || adapter.was_tried.exchange(true)) {
      continue;
    }
    if (adapter.attach_to_blocks(*library)) {
      adapter.pool.detail = Detail::kBlocks;
    } else if (adapter.attach_to_totals != nullptr && adapter.attach_to_totals(*library)) {
      adapter.pool.detail = Detail::kTotals;
    }
  }
}

void attribute_to_pool(Recording& recording, const NativeFrames& callers, Event& request) {
  const Module* modules = module_table();
  for (const uint64_t frame : callers.view()) {
    if (const Module& module = modules[ring::module_of(frame)];
        module.name.starts_with("libc10_cuda")) {
      on_pytorch_request(recording, module, request);
      return;
    }
  }
  if (request.memory == Memory::kDevice && !attribute_to_serving_pool(recording, request)) {
    attribute_by_caller(recording, callers, request);
  }
}

}  // namespace vramtap::interpose
