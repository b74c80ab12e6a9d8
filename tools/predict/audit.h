// Replays a run as it was recorded, to learn how far the model can be trusted.
#pragma once

#include "tools/predict/need.h"
#include "tools/predict/replay_log.h"

namespace vramtap::tools {

// No setting shows how the allocator breaks ties between free blocks. So this also tries both
// rules, and leaves the one that fits the record in `log.settings`.
Audit audit(ReplayLog& log, uint64_t card_total);

}  // namespace vramtap::tools
