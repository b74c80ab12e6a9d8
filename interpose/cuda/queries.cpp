#include "interpose/cuda/queries.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "interpose/cuda/driver_function.h"
#include "interpose/policy/limit.h"
#include "interpose/process/per_process.h"

namespace vramtap::interpose {
namespace {

constinit DriverFunction<PFN_cuCtxGetDevice_v2000> get_device{Original("cuCtxGetDevice")};
constinit DriverFunction<PFN_cuCtxGetCurrent_v4000> get_context{Original("cuCtxGetCurrent")};
constinit DriverFunction<PFN_cuDeviceGetName_v2000> get_name{Original("cuDeviceGetName")};
constinit DriverFunction<PFN_cuDeviceGetUuid_v11040> get_uuid{Original("cuDeviceGetUuid_v2")};
constinit DriverFunction<PFN_cuDeviceGetUuid_v11040> get_old_uuid{Original("cuDeviceGetUuid")};
constinit DriverFunction<PFN_cuDeviceTotalMem_v3020> get_total{Original("cuDeviceTotalMem_v2")};
constinit DriverFunction<PFN_cuDevicePrimaryCtxGetState_v7000> get_state{
    Original("cuDevicePrimaryCtxGetState")};
constinit DriverFunction<PFN_cuStreamIsCapturing_v10000> get_capture{
    Original("cuStreamIsCapturing")};
constinit DriverFunction<PFN_cuMemGetAddressRange_v3020> get_range{
    Original("cuMemGetAddressRange_v2")};
constinit DriverFunction<PFN_cuPointerGetAttributes_v7000> get_pointer{
    Original("cuPointerGetAttributes")};
constinit DriverFunction<PFN_cuMemPoolGetAttribute_v11020> get_pool{
    Original("cuMemPoolGetAttribute")};
constinit DriverFunction<PFN_cuDeviceGetGraphMemAttribute_v11040> get_graph{
    Original("cuDeviceGetGraphMemAttribute")};

constinit DriverFunction<PFN_cuMemGetInfo_v3020> get_info{Original("cuMemGetInfo_v2")};
constinit DriverFunction<PFN_cuCtxGetLimit_v3010> get_limit{Original("cuCtxGetLimit")};
constinit DriverFunction<PFN_cuDeviceGetAttribute_v2000> get_attribute{
    Original("cuDeviceGetAttribute")};

struct DefinedDevices {
  std::atomic<bool> defined[kNoDevice];
};
constinit PerProcess<DefinedDevices> devices;

}  // namespace

void find_queries() {
  const auto find = [](auto&... queries) { (queries.original.get(), ...); };
  find(get_device, get_context, get_name, get_uuid, get_old_uuid, get_total, get_state, get_capture,
       get_range, get_pointer, get_pool, get_graph, get_info, get_limit, get_attribute);
}

DeviceOrdinal current_device() {
  CUdevice device = -1;
  return get_device(&device) ? to_ordinal(device) : kNoDevice;
}

uint64_t current_context() {
  CUcontext context = nullptr;
  return get_context(&context) ? reinterpret_cast<uintptr_t>(context) : 0;
}

void define_device(Recording& recording, DeviceOrdinal device) {
  DefinedDevices* known = devices.get();
  if (device == kNoDevice || known == nullptr || known->defined[device]) {
    return;
  }
  char name[256] = {};
  CUuuid uuid{};
  size_t total = 0;
  if (!get_name(name, static_cast<int>(sizeof name - 1), device)) {
    return;
  }
  if (!get_uuid(&uuid, device)) {
    get_old_uuid(&uuid, device);
  }
  get_total(&total, device);
  ring::DeviceHead head{.total = policy::limited_total(total)};
  head.limited = head.total != total ? 1 : 0;
  std::memcpy(head.uuid, uuid.bytes, sizeof head.uuid);
  known->defined[device] = recording.define_as(ring::Definition::kDevice, device,
                                               {ring::bytes_of(head), text_bytes(name)});
}

bool primary_context_is_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return !get_state(device, &flags, &active) || active != 0;
}

bool is_capturing(CUstream stream) {
  // The legacy stream cannot be captured.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return stream != nullptr && stream != CU_STREAM_LEGACY && get_capture(stream, &status) &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

uint64_t size_of_allocation(CUdeviceptr address) {
  CUdeviceptr base = 0;
  size_t size = 0;
  return get_range(&base, &size, address) ? size : 0;
}

std::optional<CardMemory> card_memory(DeviceOrdinal device) {
  CardMemory card{};
  return device != kNoDevice && device == current_device() && get_info(&card.free, &card.total)
             ? std::optional(card)
             : std::nullopt;
}

uint64_t free_bytes_plus_one(DeviceOrdinal device) {
  const std::optional<CardMemory> card = card_memory(device);
  return card ? policy::limited_free(device, card->free) + 1 : 0;
}

std::optional<uint64_t> bytes_for_stack_limit(DeviceOrdinal device, uint64_t limit) {
  size_t before = 0;
  int multiprocessors = 0;
  int threads = 0;
  if (!get_limit(&before, CU_LIMIT_STACK_SIZE) ||
      !get_attribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device) ||
      !get_attribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device)) {
    return std::nullopt;
  }
  return (limit - std::min(limit, before)) * multiprocessors * threads;
}

PoolMembership pool_of(CUdeviceptr address) {
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_CONTEXT};
  CUmemoryPool pool = nullptr;
  int device = -1;
  unsigned type = 0;
  unsigned managed = 0;
  CUcontext context = nullptr;
  void* values[] = {&pool, &device, &type, &managed, &context};
  if (!get_pointer(static_cast<unsigned>(std::size(values)), attributes, values, address)) {
    return {};
  }
  return {.pool = pool,
          .device = to_ordinal(device),
          .on_host = type == CU_MEMORYTYPE_HOST,
          .is_managed = managed != 0,
          .is_pageable = type == 0,
          .has_context = context != nullptr};
}

std::optional<uint64_t> reserved_by_pool(CUmemoryPool pool) {
  cuuint64_t bytes = 0;
  return get_pool(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes) ? std::optional(bytes)
                                                                      : std::nullopt;
}

uint64_t used_in_pool(CUmemoryPool pool) {
  cuuint64_t bytes = 0;
  return get_pool(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &bytes) ? bytes : 0;
}

std::optional<uint64_t> graph_memory(DeviceOrdinal device, CUgraphMem_attribute attribute) {
  cuuint64_t bytes = 0;
  return get_graph(device, attribute, &bytes) ? std::optional(bytes) : std::nullopt;
}

}  // namespace vramtap::interpose
