#include "interpose/process/exit.h"

#include <cstdlib>

#include "interpose/loader/exports.h"
#include "interpose/process/recording.h"
#include "interpose/process/settings.h"
#include "interpose/process/system.h"

// What compilers call for a thread_local with a destructor.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" int __cxa_thread_atexit_impl(void (*destructor)(void*), void* object, void* library);
extern "C" [[gnu::visibility("hidden")]] void* __dso_handle;
// NOLINTEND(bugprone-reserved-identifier)

namespace vramtap::interpose {
namespace {

using ring::kMillisecond;

constexpr uint64_t kSampleLimitNs = 1000 * kMillisecond;
constexpr uint64_t kSummaryLimitNs = 3000 * kMillisecond;
// When pid 1 exits, the kernel kills the collector. So it waits longer: the collector gets no time
// afterwards.
constexpr uint64_t kSummaryLimitAsInitNs = 20000 * kMillisecond;
constexpr uint64_t kSilenceLimitNs = 400 * kMillisecond;

void (*next_exit)(int) = nullptr;

// Returns null in a child of vfork, which shares its parent's memory and would otherwise use its
// ring.
ring::Header* own_ring() {
  const Recording* recording = Recording::current();
  return recording != nullptr && recording->pid() == system_call(SYS_getpid) ? &recording->header()
                                                                             : nullptr;
}

// Waits while `word` holds `seen`, but not for a collector that shows no sign of life.
template <class Word>
void wait_for_collector(ring::Header& header, const std::atomic<Word>& word, Word seen,
                        uint64_t limit_ns) {
  ring::ring_doorbell(header);
  const uint64_t start = ring::now_ns();
  uint64_t heard = start;
  uint64_t heartbeat = header.heartbeat;
  while (word == seen && header.collector == ring::CollectorState::kRunning) {
    ring::wait_while(word, seen, 50 * kMillisecond);
    const uint64_t now = ring::now_ns();
    if (heartbeat != header.heartbeat) {
      heartbeat = header.heartbeat;
      heard = now;
    }
    if (now - start > limit_ns || now - heard > kSilenceLimitNs) {
      return;
    }
  }
}

void before_teardown(void* /*argument*/) {
  const KeepErrno keep;
  ring::Header* header = own_ring();
  auto running = ring::JobState::kRunning;
  if (header != nullptr && header->job.compare_exchange_strong(running, ring::JobState::kExiting)) {
    wait_for_collector(*header, header->last_sample_taken, 0U, kSampleLimitNs);
  }
}

// Safe in a signal handler, as _exit must be.
void after_everything(int code, void* /*argument*/) {
  const KeepErrno keep;
  ring::Header* header = own_ring();
  if (header == nullptr || header->job == ring::JobState::kExited) {
    return;
  }
  header->exit_code = code & 0xff;
  header->job = ring::JobState::kExited;
  wait_for_collector(*header, header->collector, ring::CollectorState::kRunning,
                     header->pid == 1 ? kSummaryLimitAsInitNs : kSummaryLimitNs);
}

[[noreturn]] void exit_at_once(int code) {
  before_teardown(nullptr);
  after_everything(code, nullptr);
  if (next_exit != nullptr) {
    next_exit(code);
  }
  for (;;) {
    system_call(SYS_exit_group, code);
  }
}

[[gnu::constructor]] void on_load() {
  settings();
  next_exit = reinterpret_cast<void (*)(int)>(find_next_in_startup_set("_exit"));
  // Registered before the loader's own handler, so it runs after every library's destructors.
  on_exit(after_everything, nullptr);
  // When main returns, libc calls its own exit() and bypasses our export. But exit() runs the
  // calling thread's thread-local destructors before any exit handler, and nothing else runs those
  // of the first thread. So such a destructor marks the start of the exit.
  if (system_call(SYS_gettid) == system_call(SYS_getpid)) {
    __cxa_thread_atexit_impl(before_teardown, nullptr, &__dso_handle);
  }
}

}  // namespace

bool is_exiting() {
  const Recording* recording = Recording::current();
  return recording != nullptr && recording->header().job != ring::JobState::kRunning;
}

// The names are libc's. Workers of Python's multiprocessing end with _exit.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void _exit(int code) { exit_at_once(code); }
extern "C" [[gnu::visibility("default")]] void _Exit(int code) noexcept { exit_at_once(code); }
extern "C" [[gnu::visibility("default")]] void exit(int code) noexcept {
  before_teardown(nullptr);
  if (auto* next = reinterpret_cast<void (*)(int)>(find_next_in_startup_set("exit"))) {
    next(code);
  }
  exit_at_once(code);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

}  // namespace vramtap::interpose
