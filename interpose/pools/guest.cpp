#include "interpose/pools/guest.h"

#include "interpose/census/census.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"

namespace vramtap::interpose {
namespace {

struct DeviceAllocator {
  std::atomic<const void*> object;
  std::atomic<DeviceOrdinal> device;
};
constinit DeviceAllocator device_allocators[256] = {};

// False if there is no room for it.
bool remember_allocator(const void* allocator, DeviceOrdinal device) {
  for (DeviceAllocator& known : device_allocators) {
    const void* seen = nullptr;
    if (known.object.compare_exchange_strong(seen, allocator) || seen == allocator) {
      known.device = device;
      return true;
    }
  }
  return false;
}

}  // namespace

void define_guest(Recording& recording, const GuestPool& pool) {
  recording.define_pool(pool.id, pool.name, {.detail = pool.detail});
}

void publish_as_guest(const GuestPool& pool, Event event) {
  if (Recording* recording = Recording::current()) {
    const KeepErrno keep;
    define_guest(*recording, pool);
    event.pool = pool.id;
    event.flags |= flag::kGuest;
    event.stream = kUnknownStream;
    event.stack = capture_stack(*recording);
    recording->push(event);
  }
}

void publish_guest_failure(const GuestPool& pool, uint64_t bytes, DeviceOrdinal device,
                           bool caller_has_fallback) {
  if (Recording* recording = Recording::current(); recording != nullptr && device != kNoDevice) {
    const KeepErrno keep;
    define_device(*recording, device);
    publish_as_guest(pool, {.address = free_bytes_plus_one(device),
                            .size = bytes,
                            .kind = Kind::kPoolFailure,
                            .device = device,
                            .flags = caller_has_fallback ? flag::kAskedByPool : uint8_t{0}});
    if (!caller_has_fallback) {
      take_census_at_oom();
    }
  }
}

DeviceOrdinal device_of_allocator(const void* allocator) {
  for (const DeviceAllocator& known : device_allocators) {
    const void* object = known.object.load(std::memory_order_acquire);
    if (object == allocator || object == nullptr) {
      return object != nullptr ? known.device.load() : kNoDevice;
    }
  }
  return kNoDevice;
}

bool attribute_to_serving_pool(Recording& recording, Event& request) {
  const Scope& scope = current_scope();
  if (scope.serving == nullptr ||
      (scope.allocator != nullptr && !remember_allocator(scope.allocator, request.device))) {
    return false;
  }
  define_guest(recording, *scope.serving);
  request.pool = scope.serving->id;
  request.flags |= flag::kAskedByPool | flag::kGuest;
  return true;
}

}  // namespace vramtap::interpose
