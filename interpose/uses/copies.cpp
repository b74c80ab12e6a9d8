// Copies, and the calls after which memory can be used with no launch that names it.
#include "interpose/cuda/queries.h"
#include "interpose/process/settings.h"
#include "interpose/uses/handlers.h"

namespace vramtap::interpose {
namespace {

// Pinned memory may then be another device's registers, which even a read can change.
constinit std::atomic<bool> has_registers_of_device = false;

// These calls matter even between two watched stretches.
Recording* recording_for_uses() { return settings().watches_uses ? Recording::current() : nullptr; }

// Reading managed memory would move it. The CPU may have no access to host memory that has no
// context. A capture does not read its source, which may not exist yet.
bool can_read(CUdeviceptr address, CUstream stream) {
  const PoolMembership memory = pool_of(address);
  return address != 0 && !memory.is_managed &&
         ((memory.on_host && memory.has_context && !has_registers_of_device) ||
          (memory.is_pageable && !is_capturing(stream)));
}

void publish_sharing(Call& call, const Event& event) {
  if (Recording* recording = call.run() ? recording_for_uses() : nullptr) {
    recording->push(event);
  }
}

}  // namespace

void publish_upload(Recording* watcher, const Copy& copy, CUstream stream) {
  if (watcher != nullptr) {
    ArgumentWords words(*watcher);
    words.add(copy.to);
    words.add(copy.from);
  }
  Recording* recording = recording_for_uses();
  if (recording == nullptr || copy.size < sizeof(uint64_t) || !can_read(copy.from, stream)) {
    return;
  }
  // Most uploads are data, so reading stops at the first piece that has no address.
  constexpr size_t kPiece = 4096;
  // A longer table would hold the job up, so it is taken to have every address.
  constexpr size_t kLongestTable = size_t{256} << 10;
  const auto* bytes = reinterpret_cast<const char*>(copy.from);
  for (size_t done = 0; done < copy.size; done += kPiece) {
    if (done == kLongestTable) {
      recording->push(KnownAddresses().all_exposed());
      return;
    }
    if (!expose_addresses_in(*recording, bytes + done, std::min(kPiece, copy.size - done))) {
      return;
    }
  }
}

void note_registered_memory(unsigned flags) {
  if ((flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0) {
    has_registers_of_device = true;
  }
}

void on_share(Call& call, const void* /*out*/, CUdeviceptr address) {
  publish_sharing(call, {.address = address, .kind = Kind::kShared});
}

void on_share_range(Call& call, void* /*out*/, CUdeviceptr address, size_t size,
                    CUmemRangeHandleType /*type*/, unsigned long long /*flags*/) {
  publish_sharing(call, {.address = address, .size = size, .kind = Kind::kExposed});
}

void on_share_handle(Call& call, void* /*out*/, CUmemGenericAllocationHandle handle,
                     CUmemAllocationHandleType /*type*/, unsigned long long /*flags*/) {
  publish_sharing(call, {.extra = handle, .kind = Kind::kShared});
}

// The only attribute that can be set is for memory that a network card or a disk will use directly.
void on_pointer_attribute(Call& call, const void* /*value*/, CUpointer_attribute /*attribute*/,
                          CUdeviceptr address) {
  on_share(call, nullptr, address);
}

void on_texture(Call& call, CUtexObject* /*out*/, const CUDA_RESOURCE_DESC* resource,
                const CUDA_TEXTURE_DESC* /*texture*/, const CUDA_RESOURCE_VIEW_DESC* /*view*/) {
  if (Recording* recording = call.run() && resource != nullptr ? recording_for_uses() : nullptr) {
    expose_addresses_in(*recording, &resource->res, sizeof(CUdeviceptr));
  }
}

}  // namespace vramtap::interpose
