// All that the null device knows. One lock, taken in dispatch.cpp, guards it. Objects own
// their addresses and bytes, so erasing one frees it.
#pragma once

#include <cuda.h>
#include <pthread.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "interpose/null_device/driver/address_space.h"
#include "interpose/null_device/driver/charge.h"
#include "interpose/null_device/driver/handles.h"
#include "interpose/null_device/driver/pool.h"
#include "interpose/null_device/machine/usage_table.h"

namespace null_device {

struct Context {
  int device;
  Charge overhead;
  // An inactive primary context keeps its handle.
  bool active = false;
  bool has_launched = false;
  std::array<size_t, CU_LIMIT_MAX> limits = {1024, kMiB, 8 * kMiB};  // stack, printf and heap
};

struct Device {
  CUcontext primary = nullptr;
  int retains = 0;
  CUmemoryPool default_pool = nullptr;
  CUmemoryPool current_pool = nullptr;
  std::shared_ptr<Pool> graph_memory;
};

enum class AllocationKind {
  kDevice,
  kManaged,
  kPinned,
  kRegistered,
  kPooled,
  kGraph,
  kIpc,
  kExternal
};

struct Allocation {
  AllocationKind kind;
  uint64_t size;
  int device;
  CUcontext context = nullptr;      // Null for memory that outlives contexts.
  std::shared_ptr<void> addresses;  // A Range, or real pages of pinned memory.
  Charge charge;
  PoolUse use;
  std::pair<uint64_t, uint64_t> origin;  // kIpc only: the pid and address in the exporter.
  int opens = 1;                         // kIpc only.
};

struct MemoryNode {
  uint64_t address;
  uint64_t size;  // 0 in a node that frees.
  std::shared_ptr<AddressRange> range;
};

struct Graph {
  int device;
  std::vector<MemoryNode> nodes;
  bool auto_free = false;
};

struct Stream {
  CUcontext context;
  std::optional<Graph> capture;
  bool capture_failed = false;
};

struct Event {
  CUcontext context;
};

// What cuMemCreate makes.
struct PhysicalMemory {
  uint64_t size;
  int device;
  CUmemAllocationProp properties;
  Charge charge;
  int references = 1;
  int mappings = 0;
};

struct Reservation {
  uint64_t size;
  std::shared_ptr<AddressRange> range;
};

struct Mapping {
  uint64_t size;
  CUmemGenericAllocationHandle handle;
};

struct Array {
  CUcontext context;
  uint64_t size;
  bool deferred;
  Charge charge;
};

struct ExternalMemory {
  CUcontext context;
  uint64_t size;
};

struct State {
  bool initialized = false;
  int pid = 0;
  UsageTable* usage_table = nullptr;
  std::array<Device, kMaxDevices> devices;

  AddressSpace addresses{kFirstDeviceAddress, kAddressBytes, settings().addresses_descend};
  AddressSpace graph_addresses{kFirstDeviceAddress + kAddressBytes, kGraphAddressBytes};

  std::map<uint64_t, Allocation> allocations;
  std::map<uint64_t, Reservation> reservations;
  std::map<uint64_t, Mapping> mappings;
  std::map<std::pair<CUcontext, pthread_t>, Stream> default_streams;  // Thread 0: the legacy one.

  Handles<CUcontext, Context> contexts{1};
  Handles<CUstream, Stream> streams{2};
  Handles<CUevent, Event> events{3};
  Handles<CUmemoryPool, Pool> pools{4};
  Handles<CUmemGenericAllocationHandle, PhysicalMemory> physical{5};
  Handles<CUarray, Array> arrays{6};
  Handles<CUmipmappedArray, Array> mipmapped_arrays{7};
  Handles<CUexternalMemory, ExternalMemory> external_memory{8};
  Handles<CUgraph, Graph> graphs{9};
  Handles<CUgraphExec, Graph> executable_graphs{10};
};

inline State& state() {
  // Never destroyed: programs call the driver from exit handlers.
  static auto* const instance = new State;
  return *instance;
}

inline bool valid_device(int device) { return device >= 0 && device < settings().devices; }

// The device that a location names, kHost, or nothing if it is not valid.
inline std::optional<int> device_of(const CUmemLocation& location) {
  constexpr int kLocalityDomain = 6;  // from CUDA 13.4; the device is the low byte
  if (static_cast<int>(location.type) == kLocalityDomain) {
    return device_of({CU_MEM_LOCATION_TYPE_DEVICE, location.id & 0xff});
  }
  switch (location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
      return valid_device(location.id) ? std::optional(location.id) : std::nullopt;
    case CU_MEM_LOCATION_TYPE_HOST:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      return kHost;
    default:
      return std::nullopt;
  }
}

// Writes a result through the caller's pointer.
template <class Value>
CUresult write_result(Value* out, const std::type_identity_t<Value>& value) {
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *out = value;
  return CUDA_SUCCESS;
}

}  // namespace null_device
