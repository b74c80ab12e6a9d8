#include "interpose/process/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>

#include "proto/ring/printable.h"
#include "proto/ring/text.h"

namespace vramtap::interpose {
namespace {

bool stderr_was_closed = false;
ino_t stderr_at_start = 0;

}  // namespace

void* map_pages(size_t bytes) {
  const long pages = system_call(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages < 0 ? nullptr : reinterpret_cast<void*>(pages);
}

void unmap_pages(void* pages, size_t bytes) { system_call(SYS_munmap, pages, bytes); }

bool is_mapped(const void* address) {
  unsigned char resident = 0;
  const uintptr_t page = reinterpret_cast<uintptr_t>(address) & ~(kPageSize - 1);
  return system_call(SYS_mincore, page, kPageSize, &resident) != -ENOMEM;
}

void note_stderr_at_start() {
  struct stat status{};
  stderr_was_closed = system_call(SYS_fstat, STDERR_FILENO, &status) < 0;
  stderr_at_start = status.st_ino;
}

bool stderr_is_own_pipe() {
  struct stat status{};
  system_call(SYS_fstat, STDERR_FILENO, &status);
  return (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) && status.st_ino != stderr_at_start;
}

bool stderr_is_usable() {
  // A real stderr is inherited, so it is not close-on-exec. A descriptor 2 that has that flag is
  // one of the job's files.
  return !stderr_was_closed && system_call(SYS_fcntl, STDERR_FILENO, F_GETFD) == 0;
}

void warn(std::initializer_list<std::string_view> parts) {
  if (!stderr_is_usable()) {
    return;
  }
  Text<1024> line;
  line << "vramtap: ";
  for (const std::string_view part : parts) {
    append_printable(part, [&](std::string_view piece) { line << piece; });
  }
  line << '\n';

  // If stderr is a broken pipe, the SIGPIPE is ours and must not reach the job.
  const uint64_t pipe_signal = uint64_t{1} << (SIGPIPE - 1);
  uint64_t mask = 0;
  system_call(SYS_rt_sigprocmask, SIG_BLOCK, &pipe_signal, &mask, sizeof mask);
  if (system_call(SYS_write, STDERR_FILENO, line.c_str(), line.view().size()) == -EPIPE) {
    const timespec at_once{};
    system_call(SYS_rt_sigtimedwait, &pipe_signal, nullptr, &at_once, sizeof pipe_signal);
  }
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

std::string_view describe_error(long negated_error) {
  return std::strerror(static_cast<int>(-negated_error));
}

Descriptor Descriptor::open(const char* path) {
  return Descriptor(system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
}

void SpinLock::lock() {
  while (held_.exchange(true, std::memory_order_acquire)) {
    sleep_briefly();
  }
}

void sleep_briefly() {
  const timespec pause{0, 20'000};
  system_call(SYS_nanosleep, &pause, nullptr);
}

}  // namespace vramtap::interpose
