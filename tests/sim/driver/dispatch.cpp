#include "driver/dispatch.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>

#include "driver/contexts.h"
#include "driver/state.h"

namespace sim {
namespace {

constinit std::mutex driver_lock;

// Without these, a child could inherit the lock from a thread that it does not have.
[[gnu::constructor]] void prepare_for_fork() {
  const auto unlock = [] { driver_lock.unlock(); };
  pthread_atfork([] { driver_lock.lock(); }, unlock, unlock);
}

// Compares pids because a raw clone runs no fork handler.
void join_usage_table_once_per_process() {
  const int pid = getpid();
  if (state().pid == pid) {
    return;
  }
  state().pid = pid;
  // The parent's table is not mapped in its child, so there is nothing to release.
  state().usage_table = new UsageTable(UsageTable::Role::kMember);
  adopt_contexts();
}

// Opens the file each time, since the program may close any descriptor.
void log_call(std::string_view symbol) {
  const std::string& path = settings().log_file;
  if (path.empty()) {
    return;
  }
  const std::string line = std::string(symbol) + '\n';
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0 || write(fd, line.data(), line.size()) < 0) {
    std::perror("simulated driver: cannot write SIM_LOG");
  }
  close(fd);
}

CUresult injected_fault(std::string_view symbol) {
  static auto* const calls = new std::map<std::string_view, uint64_t>;
  if (settings().faults.empty()) {
    return CUDA_SUCCESS;
  }
  const uint64_t nth = ++(*calls)[symbol];
  for (const Fault& fault : settings().faults) {
    if (fault.symbol == symbol && fault.nth == nth) {
      return static_cast<CUresult>(fault.code);
    }
  }
  return CUDA_SUCCESS;
}

CUresult admit(std::string_view symbol, Needs needs) {
  log_call(symbol);
  const CUresult fault = injected_fault(symbol);
  if (fault != CUDA_SUCCESS || needs == Needs::kNothing) {
    return fault;
  }
  if (!state().initialized) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  join_usage_table_once_per_process();
  return needs == Needs::kContext ? check_context(current_context()) : CUDA_SUCCESS;
}

}  // namespace

DriverCall::DriverCall(std::string_view symbol, Needs needs) : saved_errno_(errno) {
  driver_lock.lock();
  status_ = admit(symbol, needs);
}

DriverCall::~DriverCall() {
  driver_lock.unlock();
  errno = saved_errno_;  // So that a test can blame any change of errno on vramtap.
}

}  // namespace sim
