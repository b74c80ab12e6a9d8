#pragma once

#include "trace.pb.h"

namespace vramtap::card {

// Fills in the name of a holder from its pid. The name is the program and any Python script; other
// arguments are left out, because they may be secret. The holder stays nameless if the pid may
// belong to another namespace.
void identify(pb::Holder& holder);

}  // namespace vramtap::card
