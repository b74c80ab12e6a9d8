#include "interpose/pools/adapters.h"

#include "interpose/pools/pytorch.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {
namespace {

struct Adapter {
  std::string_view library;  // how the name of the pool's library starts
  void (*on_request)(Recording& recording, const Module& library, Event& request);
};

constexpr Adapter kAdapters[] = {
    {"libc10_cuda", on_pytorch_request},
};

}  // namespace

void attribute_to_pool(Recording& recording, const NativeFrames& callers, Event& request) {
  const Module* modules = module_table();
  for (const uint64_t frame : callers.view()) {
    const Module& module = modules[ring::module_of(frame)];
    for (const Adapter& adapter : kAdapters) {
      if (module.name.starts_with(adapter.library)) {
        adapter.on_request(recording, module, request);
        return;
      }
    }
  }
}

}  // namespace vramtap::interpose
