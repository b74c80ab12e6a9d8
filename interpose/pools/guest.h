// Shared by the adapters of guest pools, which report only addresses. See flag::kGuest.
#pragma once

#include <atomic>
#include <string_view>

#include "interpose/process/recording.h"
#include "interpose/stacks/scope.h"

namespace vramtap::interpose {

struct GuestPool {
  PoolId id;
  std::string_view name;
  std::string_view path;       // part of the path of its library
  std::atomic<Detail> detail;  // kReserved until an adapter has attached
};
inline constinit GuestPool cupy_pool{PoolId::kCupy, "cupy", "/cupy/cuda/memory.",
                                     Detail::kReserved};
inline constinit GuestPool xla_pool{PoolId::kXla, "xla", "/xla_cuda_plugin.", Detail::kReserved};
inline constinit GuestPool tensorflow_pool{PoolId::kTensorflow, "tensorflow",
                                           "/libtensorflow_framework.", Detail::kReserved};

void define_guest(Recording& recording, const GuestPool& pool);

// Adds the pool and the stack. It does nothing if there is no recording.
void publish_as_guest(const GuestPool& pool, Event event);
void publish_guest_failure(const GuestPool& pool, uint64_t bytes, DeviceOrdinal device,
                           bool caller_has_fallback = false);

// Runs body(), in which the pool serves a request. Memory that the driver allocates meanwhile
// belongs to the pool. `allocator` identifies the instance, for a class whose other instances serve
// host memory.
template <class Body>
void serve_request(const GuestPool& pool, const void* allocator, Body body) {
  Scope scope = inner_scope();
  scope.serving = &pool;
  scope.allocator = allocator;
  call_in_scope(scope, body);
}

// Returns kNoDevice unless this allocator has asked the driver for device memory while serving a
// request.
DeviceOrdinal device_of_allocator(const void* allocator);

// False if this thread is not serving a request.
bool attribute_to_serving_pool(Recording& recording, Event& request);

}  // namespace vramtap::interpose
