// The memory that a traced process shares with its collector: a header, then the slots.
//
// Guarantees:
//  - Any number of threads write; one thread reads. A writer takes no lock and, unless the ring is
//    full, makes no system call.
//  - Records have one order: that in which writers advanced `head`.
//  - A record is whole or invisible. Only its first slot gets a sequence number, and gets it last.
//  - A writer that finds the ring full waits while the reader advances. If the reader has not
//    advanced for `writer_timeout_ms`, records are dropped and counted, and a kGap marks the place.
//  - The reader trusts nothing here: the job may have overwritten any of it.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "proto/ring/event.h"

namespace vramtap::ring {

// The library and the collector ship together; this catches a mix of two installations.
inline constexpr uint64_t kMagic = 0x31'67'6e'69'72'70'74'76;  // "vtpring1"
inline constexpr uint64_t kDefaultSlots = uint64_t{1} << 17;   // 8 MiB

// The descriptors that the collector is started with.
inline constexpr int kRingDescriptor = 3;
inline constexpr int kProcessDescriptor = 4;  // the job's folder in /proc

enum class CollectorState : uint32_t { kStarting = 0, kRunning = 1, kFinished = 2 };

enum class JobState : uint32_t {
  kRunning = 0,
  kExiting = 1,  // exit() has begun, and CUDA is about to be torn down
  kExited = 2,   // `exit_code` is set, and nothing more of interest will be written
};

struct alignas(64) Slot {
  // Position + 1 once published, with kDefinitionBit if a DefinitionSlot is in `body`.
  std::atomic<uint64_t> sequence;
  std::byte body[sizeof(Event)];
};
static_assert(sizeof(Slot) == 64);
inline constexpr uint64_t kDefinitionBit = uint64_t{1} << 63;

// The first slot of a definition. Its bytes fill the bodies of the slots that follow.
struct DefinitionSlot {
  uint32_t type;
  uint32_t id;
  uint32_t bytes;
};

constexpr uint64_t slots_for_definition(uint64_t bytes) {
  return 1 + (bytes + sizeof(Event) - 1) / sizeof(Event);
}

// The collector's answer, for one device, when a job under --limit asks how much it holds.
struct DeviceUsage {
  // Counts every event published before the request, less spilled bytes.
  std::atomic<uint64_t> reserved;
  std::atomic<uint64_t> footprint;  // sampled after the request; 0 if NVML does not list the job
};
inline constexpr size_t kMaxUsageDevices = 64;

// The reply to a kQuestion, for one device. Python's vramtap package declares the same struct, so
// add fields only at the end.
struct Reply {
  uint64_t allocated;
  uint64_t peak;      // of the region, or else of the run
  uint64_t at_start;  // of the region
  uint64_t reserved;
  uint64_t footprint;  // 0 if unknown
  uint64_t failures;   // of the process, so far
  uint64_t lost_events;
  uint64_t knows_region;
};

// What the library's census thread is asked for. Requests are combined with `or`.
namespace census_request {
inline constexpr uint32_t kUsersObjects = 1;  // only what the user's variables and frames lead to
inline constexpr uint32_t kAllObjects = 2;
inline constexpr uint32_t kAtExit = 4;
}  // namespace census_request

struct Header {
  // Set once, by the job.
  uint64_t magic;
  uint64_t slot_count;   // a power of two
  uint64_t start_ns;     // CLOCK_MONOTONIC when the program started
  uint64_t job_address;  // where the job has this ring mapped
  int32_t pid;
  int32_t parent;
  uint32_t writer_timeout_ms;
  bool stderr_is_own_pipe;  // the job has put a pipe or socket on descriptor 2 since it started
  bool has_limit;
  char name[48];  // the memfd's, unique to this ring

  // Written by the job. Most pushes touch only this cache line and their own slot.
  alignas(64) std::atomic<uint64_t> head;
  std::atomic<uint64_t> known_tail;  // never ahead of `tail`
  std::atomic<uint64_t> lost;
  std::atomic<uint64_t> lost_unmarked;  // the part of `lost` that no kGap has reported yet
  std::atomic<uint64_t> gave_up_at;     // tail + 1 when a writer last timed out
  std::atomic<JobState> job;
  std::atomic<int32_t> exit_code;
  // The collector changes this one, but seldom. It is here because each push reads it.
  std::atomic<uint8_t> wants_uses;
  // A driver call that may have changed reserved bytes does three things in order: it publishes its
  // events, increments `driver_changes`, and decrements `driver_calls_in_flight`. So a footprint
  // sample matches the reserved bytes in the ring if `driver_changes` stayed the same from before
  // the sample until a moment when no call was in flight.
  alignas(64) std::atomic<uint64_t> driver_calls_in_flight;
  std::atomic<uint64_t> driver_changes;
  std::atomic<uint32_t> doorbell;          // a futex: the collector sleeps on it
  std::atomic<uint32_t> usage_requested;   // the number of the latest request for `usage`
  std::atomic<uint32_t> census_requested;  // a futex; the collector adds its requests too

  // Written by the collector.
  alignas(64) std::atomic<uint64_t> tail;
  alignas(64) std::atomic<CollectorState> collector;  // a futex
  std::atomic<uint32_t> last_sample_taken;            // a futex: answers JobState::kExiting
  std::atomic<uint64_t> heartbeat;
  // A futex: the request that `usage` answers, stored after it.
  std::atomic<uint32_t> usage_answered;
  std::atomic<uint32_t> reply_ticket;  // a futex: the ticket of `reply`, stored after it
  alignas(64) DeviceUsage usage[kMaxUsageDevices];
  Reply reply;
  char trace_path[4096];  // set before the collector is running
};
static_assert(sizeof(Header) == 5568);
static_assert(std::atomic<uint64_t>::is_always_lock_free);

constexpr size_t bytes_for_ring(uint64_t slots) { return sizeof(Header) + slots * sizeof(Slot); }

inline Slot* slots_of(Header& header) { return reinterpret_cast<Slot*>(&header + 1); }

inline constexpr uint64_t kMillisecond = 1'000'000;

inline uint64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1000 * kMillisecond + now.tv_nsec;
}

// Sleeps while `word` holds `seen`, for at most `nanoseconds`. Not a cancellation point.
template <class Word>
void wait_while(const std::atomic<Word>& word, Word seen, uint64_t nanoseconds) {
  static_assert(sizeof word == sizeof(uint32_t));
  const timespec limit{static_cast<time_t>(nanoseconds / (1000 * kMillisecond)),
                       static_cast<long>(nanoseconds % (1000 * kMillisecond))};
  syscall(SYS_futex, &word, FUTEX_WAIT, static_cast<uint32_t>(seen), &limit, nullptr, 0);
}

template <class Word>
void wake(std::atomic<Word>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

template <class Word>
void store_and_wake(std::atomic<Word>& word, Word value) {
  word.store(value);
  wake(word);
}

inline void request_census(Header& header, uint32_t request) {
  header.census_requested |= request;
  wake(header.census_requested);
}

inline void ring_doorbell(Header& header) {
  store_and_wake(header.doorbell, header.doorbell.load() + 1);
}

}  // namespace vramtap::ring
