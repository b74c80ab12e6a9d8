// Which framework's pool, if any, is behind a request to the driver.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/native.h"

namespace vramtap::interpose {

// Attaches to the frameworks that are loaded by now. Call it when a context is requested, because
// each framework does that before it makes its allocator. It uses the loader.
void attach_to_pools();

// If an adapter's library is among `callers`, that adapter sets the pool and flags of `request`.
void attribute_to_pool(Recording& recording, const NativeFrames& callers, Event& request);

}  // namespace vramtap::interpose
