// The allocator's trace tracker (PyTorch 2.2 and later), which knows what the two report functions
// do not: stream, requested size, segments, and when a freed block can be used again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "interpose/stacks/modules.h"

namespace vramtap::interpose {

// The start of c10's TraceEntry, the same from 2.2 to 2.16.
struct TraceEntry {
  enum Action : int32_t {
    kAlloc = 0,
    kFreeRequested = 1,
    kFreeCompleted = 2,
    kSegmentAlloc = 3,
    kSegmentFree = 4,
    kSegmentMap = 5,
    kSegmentUnmap = 6,
    kOutOfMemory = 8,
  };

  Action action;
  int8_t device;  // an int in 2.2
  uint64_t address;
  const void* context[2];
  uint64_t stream;
  uint64_t size;
  uint64_t pool[2];  // from 2.8; before, the entry ends with a time in place of pool[0]
};
static_assert(offsetof(TraceEntry, stream) == 32 && offsetof(TraceEntry, pool) == 48);

// The entry's private pool as vramtap::private_pool() packs it; 0 for the default pool.
uint64_t private_pool_of(const TraceEntry& entry);

void find_allocator();
// Whether libc10_cuda has been initialised.
bool allocator_exists();

// Called on the thread of each OOM, after its report. `cap` is the most that the pool could
// reserve.
using OomObserver = void(int64_t device, size_t requested, size_t cap, size_t free);

struct AttachResult {
  bool has_tracker = false;
  // From 2.13 the allocator distinguishes a private pool from a graph capture, and may empty its
  // cache for a private pool.
  bool marks_captures = false;
};
// Changes nothing unless `library` is certain to have the methods.
AttachResult attach_tracker(const Module& library, std::function<void(const TraceEntry&)> tracker,
                            OomObserver* observer);

}  // namespace vramtap::interpose
