// The allocator calls two report functions of libc10 for every block and every OOM, whether or not
// a profiler is running. This library defines both, and they alone give exact figures. The tracker
// adds detail: it is called just before each report, on the same thread. All of this runs under the
// allocator's lock for the device.
#include "interpose/pools/pytorch.h"

#include <utility>

#include "interpose/census/census.h"
#include "interpose/cuda/queries.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/pytorch_rejections.h"
#include "interpose/pools/pytorch_settings.h"
#include "interpose/pools/pytorch_tracker.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"

// c10::reportMemoryUsageToProfiler and c10::reportOutOfMemoryToProfiler, from 2.0 to 2.16.
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_OOM "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

namespace vramtap::interpose {

// c10::Device.
struct TorchDevice {
  int8_t type;
  int8_t index;

  [[nodiscard]] bool is_cuda() const { return type == 1 && index >= 0; }
};

[[gnu::visibility("default")]] void report_usage(void* address, int64_t change, size_t allocated,
                                                 size_t reserved,
                                                 TorchDevice device) asm(REPORT_USAGE);
[[gnu::visibility("default")]] void report_oom(int64_t size, size_t allocated, size_t reserved,
                                               TorchDevice device) asm(REPORT_OOM);

namespace {

constexpr std::string_view kName = "pytorch";

// As PyTorch divides them. Small blocks are most of the events, and few of the bytes.
constexpr uint64_t kLargestSmallBlock = uint64_t{1} << 20;

constinit Original original_usage(REPORT_USAGE);
constinit Original original_oom(REPORT_OOM);

constinit Original get_current_stream("_ZN3c104cuda20getCurrentCUDAStreamEa");
constinit Original get_stream_handle("_ZNK3c104cuda10CUDAStream6streamEv");

constinit std::atomic<bool> attach_attempted = false;
constinit std::atomic<bool> attach_failed = false;
constinit std::atomic<bool> tracker_is_trusted = true;
constinit std::atomic<bool> marks_captures = false;

// The tracker's entry for the report that comes next on this thread.
struct PendingEntry {
  bool valid;
  bool reusable;
  TraceEntry::Action action;
  uint64_t address;
  uint64_t stream;
  uint64_t size;
};
constinit thread_local PendingEntry pending_entry{};

void publish(Recording& recording, Event& event) {
  recording.define_pool(PoolId::kPytorch, kName, {});
  event.pool = PoolId::kPytorch;
  if (event.kind == Kind::kBlockFree && event.size <= kLargestSmallBlock) {
    event.stack = predict_stack(recording);
  } else if (event.kind != Kind::kBlockReusable) {
    event.stack = capture_stack(recording);
  }
  if (event.kind == Kind::kBlockAllocate || event.kind == Kind::kPoolFailure) {
    event.shape = capture_shape(recording);
    event.extra |= uint64_t{capture_nn_module(recording)} << kRequestedBits;
  }
  recording.push(event);
}

[[gnu::noinline]] void publish_trace_entry(const TraceEntry& entry) {
  Recording* recording = Recording::current();
  if (recording == nullptr || !tracker_is_trusted.load(std::memory_order_relaxed)) {
    return;
  }
  const KeepErrno keep;
  Event event{.address = entry.address,
              .size = entry.size,
              .stream = entry.stream,
              .device = static_cast<DeviceOrdinal>(entry.device)};
  switch (entry.action) {
    case TraceEntry::kFreeCompleted:
      event.kind = Kind::kBlockReusable;
      break;
    case TraceEntry::kSegmentAlloc:
    case TraceEntry::kSegmentMap:
      event.kind = Kind::kSegmentGain;
      event.flags = entry.action == TraceEntry::kSegmentMap ? flag::kExpandable : 0;
      event.extra = private_pool_of(entry);
      if (event.extra != 0 && marks_captures &&
          !is_capturing(reinterpret_cast<CUstream>(entry.stream))) {
        event.flags |= flag::kMayEmptyCache;
      }
      break;
    case TraceEntry::kSegmentFree:
    case TraceEntry::kSegmentUnmap:
      event.kind = Kind::kSegmentLose;
      break;
    default:
      return;
  }
  publish(*recording, event);
}

[[gnu::always_inline]] inline void on_trace_entry(const TraceEntry& entry) {
  if (entry.action == TraceEntry::kAlloc || entry.action == TraceEntry::kFreeRequested ||
      entry.action == TraceEntry::kOutOfMemory) {
    pending_entry = {tracker_is_trusted.load(std::memory_order_relaxed),
                     false,
                     entry.action,
                     entry.address,
                     entry.stream,
                     entry.size};
  } else if (entry.action == TraceEntry::kFreeCompleted && pending_entry.valid &&
             pending_entry.action == TraceEntry::kFreeRequested &&
             pending_entry.address == entry.address) {
    pending_entry.reusable = true;
  } else {
    publish_trace_entry(entry);
  }
}

void on_oom_observed(int64_t device, size_t /*requested*/, size_t cap, size_t /*free*/) {
  if (Recording* recording = Recording::current()) {
    const KeepErrno keep;
    recording->push({.size = cap,
                     .kind = Kind::kPoolCap,
                     .device = to_ordinal(static_cast<int>(device)),
                     .pool = PoolId::kPytorch});
    take_census_at_oom();  // the allocator has released its lock
  }
}

// For versions that have no tracker. Every tensor is allocated on the current stream.
[[gnu::noinline]] uint64_t current_stream(DeviceOrdinal device) {
  struct Stream {  // c10::cuda::CUDAStream
    TorchDevice device;
    int64_t id;
  };
  auto* get_current = get_current_stream.get<Stream(int8_t)>();
  auto* get_handle = get_stream_handle.get<uintptr_t(const Stream*)>();
  if (get_current == nullptr || get_handle == nullptr) {
    return kUnknownStream;
  }
  const Stream stream = get_current(static_cast<int8_t>(device));
  return get_handle(&stream);
}

void publish_block(Recording& recording, uint64_t address, int64_t change, DeviceOrdinal device) {
  const bool taken = change > 0;
  Event event{.address = address,
              .size = static_cast<uint64_t>(taken ? change : -change),
              .stream = kUnknownStream,
              .kind = taken ? Kind::kBlockAllocate : Kind::kBlockFree,
              .device = device};
  const PendingEntry& entry = pending_entry;
  const bool has_entry = std::exchange(pending_entry.valid, false);
  const bool agrees = has_entry && entry.address == address && entry.size <= event.size &&
                      entry.action == (taken ? TraceEntry::kAlloc : TraceEntry::kFreeRequested);
  if (agrees) {
    event.stream = entry.stream;
    event.extra = taken ? entry.size : 0;
    event.flags = taken || entry.reusable ? 0 : flag::kDeferred;
  } else if (taken && attach_failed.load(std::memory_order_relaxed)) {
    event.stream = current_stream(device);
  } else if (has_entry && entry.action == TraceEntry::kAlloc && taken) {
    tracker_is_trusted = false;
    recording.note(
        "This PyTorch describes its blocks in a way that vramtap does not know. Allocated bytes "
        "and "
        "stacks are exact; streams and requested sizes are unknown. A newer vramtap may know it.");
  }
  publish(recording, event);
}

}  // namespace

[[gnu::hot, gnu::flatten]] void report_usage(void* address, int64_t change, size_t allocated,
                                             size_t reserved, TorchDevice device) {
  if (Recording* recording = device.is_cuda() ? Recording::current() : nullptr) {
    const KeepErrno keep;
    publish_block(*recording, reinterpret_cast<uintptr_t>(address), change, device.index);
  }
  // torch.profiler gets its memory events this way.
  if (auto* original = original_usage.get<decltype(report_usage)>()) {
    original(address, change, allocated, reserved, device);
  }
}

void publish_pytorch_failure(Recording& recording, uint64_t size, DeviceOrdinal device,
                             uint64_t stream) {
  Event event{.address = free_bytes_plus_one(device),
              .size = size,
              .stream = stream,
              .kind = Kind::kPoolFailure,
              .device = device};
  publish(recording, event);
}

void report_oom(int64_t size, size_t allocated, size_t reserved, TorchDevice device) {
  if (Recording* recording = Recording::current(); recording != nullptr && device.is_cuda()) {
    const KeepErrno keep;
    const bool agrees = std::exchange(pending_entry.valid, false) &&
                        pending_entry.action == TraceEntry::kOutOfMemory;
    publish_pytorch_failure(*recording, static_cast<uint64_t>(size),
                            static_cast<DeviceOrdinal>(device.index),
                            agrees ? pending_entry.stream : kUnknownStream);
  }
  if (auto* original = original_oom.get<decltype(report_oom)>()) {
    original(size, allocated, reserved, device);
  }
}

void find_pytorch_functions() {
  find_all({&original_usage, &original_oom, &get_current_stream, &get_stream_handle});
  find_allocator();
  watch_for_rejections();
  find_tensor_functions();
  find_autograd_functions();
}

void on_pytorch_request(Recording& recording, const Module& library, Event& request) {
  request.pool = PoolId::kPytorch;
  if (request.memory == Memory::kStreamOrdered) {
    // The cudaMallocAsync back end reports nothing: each tensor is one request to CUDA's pool.
    recording.define_pool(PoolId::kPytorch, kName, {.parent = PoolId::kCudaAsync});
    return;
  }
  if (original_usage.get() == nullptr) {
    recording.define_pool(PoolId::kPytorch, kName, {.detail = Detail::kReserved});
    recording.note(
        "This PyTorch does not report its blocks in the way that vramtap knows, so only its "
        "reserved bytes are seen. A newer vramtap may know it.");
    return;
  }
  request.flags |= flag::kAskedByPool;
  // Attaching must come after the allocator's init(), or it does nothing, and before its first
  // segment. The first request is the only moment that is certain to lie between the two. Attaching
  // takes each device's lock in turn while this thread may already hold one. That cannot deadlock,
  // because no other thread waits for this one.
  if (!attach_attempted.exchange(true)) {
    const AttachResult attached = attach_tracker(
        library, [](const TraceEntry& entry) { on_trace_entry(entry); }, on_oom_observed);
    attach_failed = !attached.has_tracker;
    marks_captures = attached.marks_captures;
    start_publishing_settings(recording);
  }
}

}  // namespace vramtap::interpose
