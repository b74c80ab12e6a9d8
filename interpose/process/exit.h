// The end of the job: its exit code, a last footprint, and a short wait for the summary.
#pragma once

namespace vramtap::interpose {

// True once exit() has begun. Memory that is torn down from then on counts as still held at the end
// of the job.
bool is_exiting();

}  // namespace vramtap::interpose
