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
// When pid 1 ends the kernel kills the collector, so that wait is the only one there will be.
constexpr uint64_t kSummaryLimitAsInitNs = 20000 * kMillisecond;
constexpr uint64_t kSilenceLimitNs = 400 * kMillisecond;
constexpr int kMaxWatches = 64;

constinit std::atomic<int> watches = 0;
void (*next_exit)(int) = nullptr;

// A child of vfork shares its parent's memory, ring included.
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

void before_teardown(int /*code*/, void* /*argument*/) {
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
  before_teardown(code, nullptr);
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
  // exit() runs the destructors of its thread before any handler, and only exit() runs those of the
  // first thread.
  if (system_call(SYS_gettid) == system_call(SYS_getpid)) {
    __cxa_thread_atexit_impl([](void*) { before_teardown(0, nullptr); }, nullptr, &__dso_handle);
  }
}

}  // namespace

void watch_for_exit() {
  if (!is_exiting() && watches.fetch_add(1) < kMaxWatches) {
    on_exit(before_teardown, nullptr);
  }
}

bool is_exiting() {
  const Recording* recording = Recording::current();
  return recording != nullptr && recording->header().job != ring::JobState::kRunning;
}

// Workers of Python's multiprocessing end this way. The names are libc's.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] void _exit(int code) { exit_at_once(code); }
extern "C" [[gnu::visibility("default")]] void _Exit(int code) noexcept { exit_at_once(code); }
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

}  // namespace vramtap::interpose
