// Which framework's pool, if any, is behind a request to the driver.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/native.h"

namespace vramtap::interpose {

// If an adapter's library is among `callers`, that adapter sets the pool and flags of `request`.
void attribute_to_pool(Recording& recording, const NativeFrames& callers, Event& request);

}  // namespace vramtap::interpose
