// When a census is taken, and on which thread.
//
// A census is what the cycle collector could do if another thread ran it: it needs the GIL, and
// nothing else. A thread that has the GIL takes its own. Any other asks the census thread and waits
// a bounded time, since it may hold a lock that the holder of the GIL is waiting for.
#pragma once

#include <cstdint>

namespace vramtap::interpose {

// Does nothing until Python and a framework are loaded. It uses the loader, so no pool's lock may
// be held.
void start_censuses();

void take_census_at_oom();

// The second backward pass is the first that has an optimizer's state. At its start the activations
// are alive, and at its end the gradients.
enum class BackwardEdge : uint8_t { kBegin, kEnd };
void take_census_if_early(BackwardEdge edge);

}  // namespace vramtap::interpose
