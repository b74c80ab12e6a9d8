#include "interpose/stacks/scope.h"

namespace vramtap::interpose {

void vramtap_scope_unwound() { leave_scope(); }

}  // namespace vramtap::interpose
