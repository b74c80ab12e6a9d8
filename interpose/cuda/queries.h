// Every call that the library itself makes to the driver, except those for --limit and --spill.
// None allocates, synchronises, creates a context or disturbs a stream capture.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>

#include "interpose/process/recording.h"

namespace vramtap::interpose {

constexpr DeviceOrdinal to_ordinal(int device) {
  return device >= 0 && device < kNoDevice ? static_cast<DeviceOrdinal>(device) : kNoDevice;
}

// Looks up the driver's functions. A query fails until this has found its function.
void find_queries();

// On a thread with no context, these return kNoDevice and 0.
DeviceOrdinal current_device();
uint64_t current_context();

// Publishes the device's name, UUID and size, once in a process.
void define_device(Recording& recording, DeviceOrdinal device);

bool primary_context_is_active(CUdevice device);
bool is_capturing(CUstream stream);
uint64_t size_of_allocation(CUdeviceptr address);

// The figures of the real card, ignoring --limit. Nothing unless `device` is the current one.
struct CardMemory {
  size_t free;
  size_t total;
};
std::optional<CardMemory> card_memory(DeviceOrdinal device);

// The card's free bytes as a failure event encodes them. It is 0, for unknown, unless `device` is
// the current one.
uint64_t free_bytes_plus_one(DeviceOrdinal device);

// What the driver would add to the threads' stacks for this limit. Nothing if that is unknown.
std::optional<uint64_t> bytes_for_stack_limit(DeviceOrdinal device, uint64_t limit);

struct PoolMembership {
  CUmemoryPool pool = nullptr;
  DeviceOrdinal device = kNoDevice;
  bool on_host = false;
  bool is_managed = false;
  bool is_pageable = false;  // CUDA does not know the address
  bool has_context = false;  // virtual memory and pools' memory have none
};
PoolMembership pool_of(CUdeviceptr address);

std::optional<uint64_t> reserved_by_pool(CUmemoryPool pool);
uint64_t used_in_pool(CUmemoryPool pool);
std::optional<uint64_t> graph_memory(DeviceOrdinal device, CUgraphMem_attribute attribute);

}  // namespace vramtap::interpose
