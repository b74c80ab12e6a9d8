// A job that has put a pipe of its own on descriptor 2 may wait for the other end to see it closed,
// as with a `tee` that it started. The collector must not hold such a pipe while the job runs, so
// it opens the job's stderr only while it has something to say.
#pragma once

namespace vramtap::collector {

// From now on, descriptor 2 leads nowhere except inside a ScopedJobStderr.
void release_stderr();

class ScopedJobStderr {
 public:
  ScopedJobStderr();
  ScopedJobStderr(const ScopedJobStderr&) = delete;
  ScopedJobStderr& operator=(const ScopedJobStderr&) = delete;
  ~ScopedJobStderr();
};

}  // namespace vramtap::collector
