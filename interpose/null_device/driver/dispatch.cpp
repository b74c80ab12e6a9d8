#include "interpose/null_device/driver/dispatch.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "interpose/null_device/driver/contexts.h"
#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/driver/variant.h"

namespace null_device {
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

CUresult admit(std::string_view symbol, Needs needs, const void* caller) {
  const CUresult fault = screen_call(symbol, caller);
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

DriverCall::DriverCall(std::string_view symbol, Needs needs, const void* caller)
    : saved_errno_(errno) {
  driver_lock.lock();
  status_ = admit(symbol, needs, caller);
}

DriverCall::~DriverCall() {
  driver_lock.unlock();
  errno = saved_errno_;  // So that a test can blame any change of errno on vramtap.
}

}  // namespace null_device
