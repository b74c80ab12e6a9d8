// Brings the summary of a long trace that is not closed up to its last event.
#pragma once

#include "tools/load/trace.h"

namespace vramtap::tools {

// It plays only the events from the keyframe before the summary. Those give the figures, failures,
// marks and live blocks. Ages, steps, uses and regions stay as the summary has them.
void catch_up(Trace& trace);

}  // namespace vramtap::tools
