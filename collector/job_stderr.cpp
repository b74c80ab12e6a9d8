#include "collector/job_stderr.h"

#include <fcntl.h>

#include "proto/ring/layout.h"
#include "proto/trace/file.h"

namespace vramtap::collector {
namespace {

bool has_let_go = false;

}  // namespace

void let_go_of_stderr() {
  has_let_go = true;
  dup2(STDOUT_FILENO, STDERR_FILENO);  // which is /dev/null
}

BorrowStderr::BorrowStderr() {
  if (has_let_go) {
    // O_NONBLOCK, or opening a pipe that has no reader would wait for one.
    const File file(openat(ring::kProcessDescriptor, "fd/2",
                           O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    fcntl(file.get(), F_SETFL, O_APPEND);
    dup2(file.get(), STDERR_FILENO);
  }
}

BorrowStderr::~BorrowStderr() {
  if (has_let_go) {
    let_go_of_stderr();
  }
}

}  // namespace vramtap::collector
