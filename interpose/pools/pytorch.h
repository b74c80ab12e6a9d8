// PyTorch's caching allocator, 2.0 and later.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {

// Looks up every function that the hooks call, if PyTorch is loaded. The hooks cannot do that
// themselves: they may hold the allocator's lock or the GIL, and must not wait for the loader then.
void find_pytorch_functions();
void find_tensor_functions();
void find_autograd_functions();

// libc10_cuda has asked the driver for memory.
void on_pytorch_request(Recording& recording, const Module& library, Event& request);

void publish_pytorch_failure(Recording& recording, uint64_t size, DeviceOrdinal device,
                             uint64_t stream);

}  // namespace vramtap::interpose
