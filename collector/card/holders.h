#pragma once

#include "trace.pb.h"

namespace vramtap::card {

// Adds a name to a holder that has only its pid: the program's, with a Python script's, and no
// other argument, since those may be secret. Leaves it nameless if the pid may be another
// namespace's.
void identify(pb::Holder& holder);

}  // namespace vramtap::card
