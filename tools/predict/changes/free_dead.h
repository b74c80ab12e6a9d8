// What if each block had been freed at its last use?
#pragma once

#include "tools/attribute/process_device.h"
#include "tools/predict/changes/change.h"

namespace vramtap::tools {

// The peak of allocated bytes. Where only stretches of the run were watched, it takes the rest to
// be like them; nothing if they came nowhere near the run's peak.
std::optional<uint64_t> peak_if_freed(const ProcessDevice& device);

// It reads the whole trace, since a block's last use is known only at its end.
Change free_dead(const ProcessDevice& device);

}  // namespace vramtap::tools
