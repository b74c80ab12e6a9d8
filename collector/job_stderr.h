// A job that has put its own pipe on descriptor 2, for example to a `tee`, may wait for the reader
// to see that pipe closed. The collector must not hold such a pipe while the job runs, so it opens
// the job's stderr only while it prints.
#pragma once

namespace vramtap::collector {

// From now on, descriptor 2 is /dev/null except during the life of a ScopedJobStderr.
void release_stderr();

class ScopedJobStderr {
 public:
  ScopedJobStderr();
  ScopedJobStderr(const ScopedJobStderr&) = delete;
  ScopedJobStderr& operator=(const ScopedJobStderr&) = delete;
  ~ScopedJobStderr();
};

}  // namespace vramtap::collector
