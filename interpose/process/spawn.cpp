// The collector is started through two clones that share the job's memory, so that nothing is
// copied and no fork handler runs:
//
//   job ── clone, no exit signal ──▶ intermediate ── vfork, exec ──▶ collector
//
// The intermediate then exits, which orphans the collector. But a job that is pid 1 or a subreaper
// would adopt the orphan, so in that case the intermediate stays until the collector has ended.
//
// Both clones run on the calling thread's thread-local storage, so they may only use system_call().
#include "interpose/process/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <span>

#include "interpose/process/settings.h"
#include "interpose/process/system.h"
#include "proto/ring/layout.h"

namespace vramtap::interpose {
namespace {

constexpr size_t kMaxVariables = 8192;

struct SpawnPlan {
  const char* arguments[3];
  const char* environment[kMaxVariables + 1];
  long ring;
  bool keep_stderr;
  bool intermediate_stays;
  std::atomic<long> error;
  std::atomic<long> collector;
  std::atomic<bool> launched;
  alignas(64) std::byte intermediate_stack[16384];
  alignas(64) std::byte collector_stack[16384];
  long process_folder;
};

[[gnu::no_stack_protector]] void close_from(int first) {
  constexpr long kCloseRange = 436;  // Linux 5.9; older headers lack the name
  if (system_call(kCloseRange, first, ~0U, 0) == 0) {
    return;
  }
  rlimit limit{};
  system_call(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  for (rlim_t number = first; number < limit.rlim_cur && number < (1U << 20); ++number) {
    system_call(SYS_close, number);
  }
}

[[gnu::no_stack_protector]] int run_collector(void* argument) {
  SpawnPlan& plan = *static_cast<SpawnPlan*>(argument);
  // Move the descriptors to high numbers first, because any of them may have a number that is about
  // to be overwritten.
  constexpr int kAbove = 10;
  const long ring = system_call(SYS_fcntl, plan.ring, F_DUPFD, kAbove);
  const long folder = system_call(SYS_fcntl, plan.process_folder, F_DUPFD, kAbove);
  const long opened = system_call(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
  const long null = system_call(SYS_fcntl, opened, F_DUPFD, kAbove);
  system_call(SYS_dup3, null, STDIN_FILENO, 0);
  system_call(SYS_dup3, null, STDOUT_FILENO, 0);
  if (!plan.keep_stderr) {
    system_call(SYS_dup3, null, STDERR_FILENO, 0);
  }
  system_call(SYS_dup3, ring, ring::kRingDescriptor, 0);
  if (system_call(SYS_dup3, folder, ring::kProcessDescriptor, 0) < 0) {
    system_call(SYS_dup3, null, ring::kProcessDescriptor, 0);
  }
  close_from(ring::kProcessDescriptor + 1);
  system_call(SYS_setsid);  // out of reach of Ctrl-C, and of a kill of the job's group
  plan.error = system_call(SYS_execve, plan.arguments[0], plan.arguments, plan.environment);
  return 1;
}

[[gnu::no_stack_protector]] int run_intermediate(void* argument) {
  SpawnPlan& plan = *static_cast<SpawnPlan*>(argument);
  if (plan.intermediate_stays) {
    system_call(SYS_setsid);
  }
  const int collector =
      clone(run_collector, std::end(plan.collector_stack), CLONE_VM | CLONE_VFORK | SIGCHLD, &plan);
  plan.collector = collector;
  if (collector < 0) {
    plan.error = -EAGAIN;
  }
  if (plan.intermediate_stays) {
    close_from(0);
  }
  plan.launched = true;
  if (collector > 0 && (plan.intermediate_stays || plan.error != 0)) {
    system_call(SYS_wait4, collector, nullptr, __WALL, nullptr);
  }
  return 0;
}

void copy_environment(SpawnPlan& plan) {
  size_t count = 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr && count < kMaxVariables;
       ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("LD_PRELOAD=") && !variable.starts_with("LD_AUDIT=")) {
      plan.environment[count++] = *entry;
    }
  }
}

bool adopts_orphans() {
  int subreaper = 0;
  system_call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper);
  return subreaper != 0 || system_call(SYS_getpid) == 1;
}

// None of the job's signal handlers may run in a clone.
class BlockSignals {
 public:
  BlockSignals() {
    const uint64_t all = ~uint64_t{0};
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask_, sizeof mask_);
  }
  BlockSignals(const BlockSignals&) = delete;
  BlockSignals& operator=(const BlockSignals&) = delete;
  ~BlockSignals() { system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask_, nullptr, sizeof mask_); }

 private:
  uint64_t mask_ = 0;
};

// Returns the intermediate's pid or the negated error.
long start_intermediate(SpawnPlan& plan) {
  const BlockSignals block;
  // valgrind ends a job that shares its memory with anything but a thread or a vfork.
  const int flags = CLONE_VM | (settings().is_under_valgrind ? CLONE_VFORK : 0);
  const int intermediate = clone(run_intermediate, std::end(plan.intermediate_stack), flags, &plan);
  const long result = intermediate < 0 ? -errno : intermediate;
  if (intermediate > 0 && !plan.intermediate_stays) {
    system_call(SYS_wait4, intermediate, nullptr, __WCLONE, nullptr);
  }
  while (intermediate > 0 && !plan.launched &&
         system_call(SYS_wait4, intermediate, nullptr, __WCLONE | WNOHANG, nullptr) == 0) {
    sleep_briefly();
  }
  return result;
}

}  // namespace

bool call_with_private_descriptors(void (*function)()) {
  constexpr size_t kStackBytes = 64 * kPageSize;
  auto* stack = static_cast<std::byte*>(map_pages(kStackBytes));
  if (stack == nullptr) {
    return false;
  }
  const BlockSignals block;
  const auto call = [](void* callable) {
    reinterpret_cast<void (*)()>(callable)();
    return 0;
  };
  const int child =
      clone(call, stack + kStackBytes, CLONE_VM | CLONE_VFORK, reinterpret_cast<void*>(function));
  if (child > 0) {
    system_call(SYS_wait4, child, nullptr, __WCLONE, nullptr);
  }
  unmap_pages(stack, kStackBytes);
  return child > 0;
}

long spawn_collector(const char* program, const char* run_folder, long ring_descriptor) {
  // Under valgrind the intermediate cannot stay alive, so the job would adopt the collector and its
  // wait() would wait for it.
  if (settings().is_under_valgrind && adopts_orphans()) {
    return -ENOTSUP;
  }
  auto* plan = static_cast<SpawnPlan*>(map_pages(sizeof(SpawnPlan)));
  if (plan == nullptr) {
    return -ENOMEM;
  }
  plan->arguments[0] = program;
  plan->arguments[1] = run_folder;
  copy_environment(*plan);
  plan->keep_stderr = stderr_is_usable();
  const Descriptor process_folder = Descriptor::open("/proc/self");
  plan->process_folder = process_folder.number();
  plan->ring = ring_descriptor;
  plan->intermediate_stays = adopts_orphans();

  const long intermediate = start_intermediate(*plan);
  const long error = intermediate < 0 ? intermediate : plan->error.load();
  const long collector = plan->collector;
  if (!plan->intermediate_stays) {
    unmap_pages(plan, sizeof(SpawnPlan));
  }
  return error < 0 ? error : collector;
}

}  // namespace vramtap::interpose
