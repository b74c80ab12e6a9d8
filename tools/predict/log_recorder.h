#pragma once

#include "tools/attribute/process_device.h"
#include "tools/predict/changes/change.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

// Reads a device's lifetimes into a log, and stops once it has stored `most_events`. `change`
// applies to the blocks of the modelled pool.
ReplayLog record_log(const ProcessDevice& device, size_t most_events, const Change& change = {},
                     const Excerpt& excerpt = {});

}  // namespace vramtap::tools
