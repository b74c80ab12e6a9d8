// PyTorch's caching allocator, 2.0 and later.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/modules.h"

namespace vramtap::interpose {

// libc10_cuda has asked the driver for memory.
void on_pytorch_request(Recording& recording, const Module& library, Event& request);

}  // namespace vramtap::interpose
