// A job that has put a pipe of its own on descriptor 2 may wait for the other end to see it closed,
// as with a `tee` that it started. The collector must not hold such a pipe while the job runs, so
// it opens the job's stderr only while it has something to say.
#pragma once

namespace vramtap::collector {

// From now on, descriptor 2 leads nowhere except inside a BorrowStderr.
void let_go_of_stderr();

class BorrowStderr {
 public:
  BorrowStderr();
  BorrowStderr(const BorrowStderr&) = delete;
  BorrowStderr& operator=(const BorrowStderr&) = delete;
  ~BorrowStderr();
};

}  // namespace vramtap::collector
