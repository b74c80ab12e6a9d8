#include "interpose/pools/pytorch_tracker.h"

#include <algorithm>
#include <functional>

#include "interpose/loader/exports.h"
#include "interpose/loader/local_symbols.h"
#include "interpose/pools/cxx_abi.h"

namespace vramtap::interpose {
namespace {

// The same from 2.0 to 2.16.
constinit Original allocator_variable("_ZN3c104cuda20CUDACachingAllocator9allocatorE",
                                      find_anywhere);  // a program may hold its copy
// From 2.2. The argument must be libstdc++'s std::function, as ours is.
constexpr std::string_view kAttach =
    "NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRK";

// Only the form with these argument types is used. The form whose arguments are all signed may move
// the observer to the first device, and an OOM on another device then crashes the job.
constexpr std::string_view kAttachObserver =
    "NativeCachingAllocator25attachOutOfMemoryObserverESt8functionIFvlmmmEE";
constexpr std::string_view kMarkCapture = "NativeCachingAllocator16markCaptureBegin";

// The method's slot moves in most releases, so it is found by name and only confirmed here.
bool is_in_vtable(const void* object, const Module& library, uintptr_t method) {
  constexpr size_t kMostSlots = 128;
  const void* const* slots = vtable_of(object);
  for (size_t index = 0; index < kMostSlots; ++index) {
    const auto slot = reinterpret_cast<uintptr_t>(slots + index);
    if (slot < library.start || slot + sizeof(void*) > library.end) {
      break;
    }
    if (reinterpret_cast<uintptr_t>(slots[index]) == method) {
      return true;
    }
  }
  return false;
}

}  // namespace

void find_allocator() { allocator_variable.get(); }

bool allocator_exists() {
  const auto* variable = allocator_variable.get<void* const>();
  return variable != nullptr && *variable != nullptr;
}

uint64_t private_pool_of(const TraceEntry& entry) {
  // Before 2.8 this field is a time. Pools are numbered from 1, and a time, in cycles or
  // nanoseconds, is far larger.
  return entry.pool[0] <= UINT32_MAX && entry.pool[1] <= UINT32_MAX
             ? private_pool(static_cast<uint32_t>(entry.pool[0]),
                            static_cast<uint32_t>(entry.pool[1]))
             : 0;
}

AttachResult attach_tracker(const Module& library, std::function<void(const TraceEntry&)> tracker,
                            OomObserver* observer) {
  void* allocator = allocator_exists() ? *allocator_variable.get<void* const>() : nullptr;
  LocalSymbol methods[] = {{kAttach}, {kAttachObserver}, {kMarkCapture}};
  find_local_symbols(library.path, methods);
  // The other back ends have another vtable. Their methods of these names throw.
  const auto confirmed = [&](const LocalSymbol& method) {
    const uintptr_t address = library.bias + method.value;
    return allocator != nullptr && method.value != 0 && is_in_vtable(allocator, library, address)
               ? address
               : 0;
  };
  const uintptr_t attach = confirmed(methods[0]);
  if (attach != 0) {
    using Attach = void(void*, std::function<void(const TraceEntry&)>);
    reinterpret_cast<Attach*>(attach)(allocator, std::move(tracker));
  }
  if (const uintptr_t attach_observer = confirmed(methods[1])) {
    using Attach = void(void*, std::function<OomObserver>);
    reinterpret_cast<Attach*>(attach_observer)(allocator, observer);
  }
  return {.has_tracker = attach != 0, .marks_captures = confirmed(methods[2]) != 0};
}

}  // namespace vramtap::interpose
