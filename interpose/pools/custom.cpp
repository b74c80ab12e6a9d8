// The library's side of the functions in vramtap.h.
#include <algorithm>
#include <cstring>

#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"
#include "interpose/pools/guest.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"
#include "vramtap.h"

namespace vramtap::interpose {
namespace {

constexpr auto kFirstCustomId = static_cast<unsigned>(PoolId::kFirstCustom);

// A forked child inherits these, because it also inherits the pool ids that the job holds.
struct CustomPool {
  std::atomic<bool> is_named;
  char name[64];
  GuestPool pool;
};
constinit CustomPool custom_pools[256 - kFirstCustomId] = {};
constinit std::atomic<unsigned> custom_pool_count = 0;

// It takes no lock, because a fork could leave one held.
unsigned pool_named(const char* text) {
  const std::string_view name(text, strnlen(text, sizeof CustomPool::name - 1));
  const auto first_with_name = [&] {
    return std::ranges::find_if(custom_pools, [&](const CustomPool& known) {
      return known.is_named && known.pool.name == name;
    });
  };
  if (first_with_name() == std::end(custom_pools) && custom_pool_count < std::size(custom_pools)) {
    if (const unsigned index = custom_pool_count++; index < std::size(custom_pools)) {
      CustomPool& added = custom_pools[index];
      std::ranges::copy(name, added.name);
      added.pool.id = static_cast<PoolId>(kFirstCustomId + index);
      added.pool.name = {added.name, name.size()};
      added.pool.detail = Detail::kBlocks;
      added.is_named = true;
    }
  }
  const CustomPool* found = first_with_name();
  return found != std::end(custom_pools) ? static_cast<unsigned>(found->pool.id) : 0;
}

void publish_pool_event(int what, const GuestPool& pool, uint64_t address, uint64_t bytes) {
  const auto publish_range = [&](Kind kind) {
    if (bytes != 0) {
      publish_as_guest(pool, {.address = address, .size = bytes, .kind = kind});
    }
  };
  switch (what) {
    case VRAMTAP_SEGMENT_ADDED:
      return publish_range(Kind::kSegmentGain);
    case VRAMTAP_SEGMENT_REMOVED:
      return publish_range(Kind::kSegmentLose);
    case VRAMTAP_BLOCK_TAKEN:
      return publish_range(Kind::kBlockAllocate);
    case VRAMTAP_BLOCK_FREED:
      return publish_as_guest(pool, {.address = address, .kind = Kind::kBlockFree});
    case VRAMTAP_RANGE_FREED:
      return publish_range(Kind::kBlockFree);
    case VRAMTAP_REQUEST_FAILED:
      return publish_guest_failure(pool, bytes, current_device());
    default:
      return;  // from a newer header
  }
}

// It starts the recording, since a mark often comes just before the first use of CUDA.
void set_mark(const char* text) {
  if (Recording* recording = start_observing()) {
    const std::string_view name(text, strnlen(text, ring::kMaxNameBytes));
    recording->push({.extra = capture_mark_name(*recording, name),
                     .stack = capture_stack(*recording),
                     .kind = Kind::kMark});
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] unsigned vramtap_receive(int what, unsigned pool,
                                                                   const void* subject,
                                                                   size_t bytes) {
  const KeepErrno keep;
  const auto* name = static_cast<const char*>(subject);
  if (what == VRAMTAP_POOL || what == VRAMTAP_MARK) {
    name = name != nullptr && name[0] != '\0' ? name : "unnamed";
    if (what == VRAMTAP_POOL) {
      return pool_named(name);
    }
    set_mark(name);
  } else if (const unsigned index = pool - kFirstCustomId;
             index < std::size(custom_pools) && custom_pools[index].is_named) {
    publish_pool_event(what, custom_pools[index].pool, reinterpret_cast<uintptr_t>(subject), bytes);
  }
  return 0;
}

}  // namespace vramtap::interpose
