#include "collector/job_stderr.h"

#include <fcntl.h>

#include "proto/ring/layout.h"
#include "proto/trace/file.h"

namespace vramtap::collector {
namespace {

bool is_released = false;

}  // namespace

void release_stderr() {
  is_released = true;
  dup2(STDOUT_FILENO, STDERR_FILENO);  // which is /dev/null
}

ScopedJobStderr::ScopedJobStderr() {
  if (is_released) {
    // O_NONBLOCK, or opening a pipe that has no reader would wait for one.
    const File file(openat(ring::kProcessDescriptor, "fd/2",
                           O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    fcntl(file.get(), F_SETFL, O_APPEND);
    dup2(file.get(), STDERR_FILENO);
  }
}

ScopedJobStderr::~ScopedJobStderr() {
  if (is_released) {
    release_stderr();
  }
}

}  // namespace vramtap::collector
