// Under throw_on_cudamalloc_oom (PyTorch 2.13 on), the allocator rejects a request without telling
// the profiler or the tracker. Its observers are called on another thread, too late to capture a
// stack. So the exception's constructor is wrapped, but only in a job that has that setting.
#pragma once

namespace vramtap::interpose {

// Does nothing until the setting has been seen and the allocator's library is ready.
void watch_for_rejections();

}  // namespace vramtap::interpose
