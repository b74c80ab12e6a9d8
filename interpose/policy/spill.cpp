#include "interpose/policy/spill.h"

#include <cudaTypedefs.h>

#include <mutex>
#include <span>
#include <utility>

#include "interpose/cuda/driver_function.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/process/system.h"
#include "proto/ring/host_room.h"

namespace vramtap::interpose::policy {
namespace {

constexpr uint64_t kKeptForDriver = uint64_t{512} << 20;

constinit DriverFunction<PFN_cuMemHostAlloc_v2020> host_alloc{Original("cuMemHostAlloc")};
constinit DriverFunction<PFN_cuMemHostGetDevicePointer_v3020> device_pointer{
    Original("cuMemHostGetDevicePointer_v2")};
constinit DriverFunction<PFN_cuMemFreeHost_v2000> host_free{Original("cuMemFreeHost")};
constinit DriverFunction<PFN_cuMemCreate_v10020> create_handle{Original("cuMemCreate")};
constinit DriverFunction<PFN_cuStreamSynchronize_v2000> wait_for_stream{
    Original("cuStreamSynchronize")};

struct SpilledAllocation {
  uint64_t address_or_handle;  // as the job knows it
  uint64_t size;
  void* host;
};

struct SpillState {
  SpinLock lock;
  std::atomic<bool> has_warned_full;
  std::atomic<bool> has_warned_unsupported;
  // Not every kernel charges pinned pages to the cgroup, so the room at the start is a bound too.
  uint64_t room_at_start;
  uint64_t bytes;
  size_t count;
  SpilledAllocation allocations[1 << 16];
};
constinit PerProcess<SpillState> spilled;

constinit thread_local bool last_was_spilled = false;

// allocate() returns the new allocation, or one whose `address_or_handle` is 0 if it fails.
template <class Allocate>
bool take_from_host(size_t size, Allocate allocate) {
  SpillState* all = settings().spills ? spilled.get() : nullptr;
  if (all == nullptr) {
    return false;
  }
  const std::lock_guard hold(all->lock);
  const uint64_t room = host_room();
  all->room_at_start = all->bytes == 0 ? room : all->room_at_start;
  const bool has_room = size <= std::min(room, all->room_at_start - all->bytes) &&
                        all->count < std::size(all->allocations);
  const SpilledAllocation allocation = has_room ? allocate() : SpilledAllocation{};
  if (allocation.address_or_handle == 0) {
    if (!all->has_warned_full.exchange(true)) {
      Text<64> amounts;
      (amounts.number(size >> 20) << " MiB more, with ").number(all->bytes >> 20) << " MiB spilled";
      warn({"--spill cannot serve ", amounts.view(),
            has_room ? ": the driver will not pin it."
                     : ": the host, or this job's cgroup, has too little memory free. Give the job "
                       "more."});
    }
    return false;
  }
  all->allocations[all->count++] = allocation;
  all->bytes += size;
  last_was_spilled = true;
  return true;
}

SpilledAllocation remove(uint64_t address_or_handle) {
  SpillState* all = spilled.peek();
  if (all == nullptr) {
    return {};
  }
  const std::lock_guard hold(all->lock);
  for (SpilledAllocation& allocation : std::span(all->allocations, all->count)) {
    if (allocation.address_or_handle == address_or_handle) {
      all->bytes -= allocation.size;
      return std::exchange(allocation, all->allocations[--all->count]);
    }
  }
  return {};
}

}  // namespace

void find_spill_functions() {
  if (settings().spills) {
    find_all({&host_alloc.original, &device_pointer.original, &host_free.original,
              &create_handle.original, &wait_for_stream.original});
  }
}

bool would_starve_driver(DeviceOrdinal device, uint64_t bytes) {
  const std::optional<CardMemory> card = settings().spills ? card_memory(device) : std::nullopt;
  return card && bytes != 0 && (bytes > card->free || card->free - bytes < kKeptForDriver);
}

bool spill(CUdeviceptr* out, size_t size) {
  return take_from_host(size, [&]() -> SpilledAllocation {
    void* host = nullptr;
    if (!host_alloc(&host, size, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE)) {
      return {};
    }
    if (!device_pointer(out, host, 0U)) {
      host_free(host);
      return {};
    }
    return {*out, size, host};
  });
}

bool spill(CUmemGenericAllocationHandle* out, size_t size, const CUmemAllocationProp& properties) {
  return take_from_host(size, [&]() -> SpilledAllocation {
    const CUmemAllocationProp on_host{
        .type = properties.type, .location = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA, .id = 0}};
    return create_handle(out, size, &on_host, 0ULL) ? SpilledAllocation{*out, size}
                                                    : SpilledAllocation{};
  });
}

bool free_spilled(CUdeviceptr address, CUresult& result, std::optional<CUstream> stream) {
  const SpilledAllocation allocation = remove(address);
  if (allocation.host != nullptr) {
    if (stream) {
      wait_for_stream(*stream);
    }
    result = host_free(allocation.host) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }
  return allocation.host != nullptr;
}

void forget_spilled(uint64_t address_or_handle) { remove(address_or_handle); }

void warn_cannot_spill() {
  if (SpillState* all = settings().spills ? spilled.get() : nullptr;
      all != nullptr && !all->has_warned_unsupported.exchange(true)) {
    warn(
        {"--spill cannot serve cudaMallocAsync or a CUDA array, and one has failed. With PyTorch, "
         "leave out backend:cudaMallocAsync."});
  }
}

bool take_last_was_spilled() { return std::exchange(last_was_spilled, false); }

}  // namespace vramtap::interpose::policy
