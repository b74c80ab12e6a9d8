#pragma once

namespace vramtap::guard {

// From here on, this process and its descendants stop for the tracer at each of kSystemCalls.
// Without a tracer those calls fail, so nothing is written even if it dies.
void install_filter();

}  // namespace vramtap::guard
