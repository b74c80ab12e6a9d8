// PyTorch's caching allocator, 2.0 and later.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {

// Finds what the hooks call under the allocator's lock, if PyTorch is loaded.
void find_pytorch_functions();

// libc10_cuda has asked the driver for memory.
void on_pytorch_request(Recording& recording, const Module& library, Event& request);

}  // namespace vramtap::interpose
