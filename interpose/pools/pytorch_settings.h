// The settings that PyTorch's allocator really has. Which variable it reads depends on its version,
// and a job may change them as it runs, so each text is taken as the allocator parses it.
#pragma once

#include "interpose/process/recording.h"

namespace vramtap::interpose {

// Publishes the settings that were parsed so far, and from then on each text as it is parsed.
void start_publishing_settings(Recording& recording);

// Whether any parsed text has mentioned throw_on_cudamalloc_oom.
bool allocator_may_reject();

}  // namespace vramtap::interpose
