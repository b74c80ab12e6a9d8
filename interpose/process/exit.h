// The end of the job: its exit code, a last footprint, and a short wait for the summary.
#pragma once

namespace vramtap::interpose {

// Call after a context was made, in case a thread other than the first calls exit(). The CUDA
// runtime destroys the context from a handler that it has registered by then, and handlers run in
// reverse.
void watch_for_exit();

// True once exit() has begun. What is torn down then was still held at the end of the job.
bool is_exiting();

}  // namespace vramtap::interpose
