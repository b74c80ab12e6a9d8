#include "interpose/policy/policy.h"

#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/driver_function.h"
#include "interpose/cuda/location.h"

namespace vramtap::interpose::policy {
namespace {

constinit DriverFunction<PFN_cuMemFreeAsync_v11020> free_probe{Original("cuMemFreeAsync")};

CUresult place(DeviceOrdinal device, uint64_t bytes, auto on_device, auto on_host) {
  const Grant grant(device, bytes);
  const bool host_first = !grant || would_starve_driver(device, bytes);
  if (host_first && on_host()) {
    return CUDA_SUCCESS;
  }
  const CUresult result = grant ? on_device() : CUDA_ERROR_OUT_OF_MEMORY;
  return result == CUDA_ERROR_OUT_OF_MEMORY && !host_first && on_host() ? CUDA_SUCCESS : result;
}

CUresult place_address(CUdeviceptr* out, uint64_t bytes, auto on_device) {
  return place(
      current_device(), bytes,
      [&] {
        const CUresult result = on_device();
        if (result == CUDA_SUCCESS) {
          forget_spilled(*out);  // any spilled memory at this address was freed with its context
        }
        return result;
      },
      [&] { return spill(out, bytes); });
}

}  // namespace

void find_functions() {
  find_spill_functions();
  if (is_on()) {
    free_probe.original.get();
  }
}

// CUDA cannot be asked which device a pool is on, but it can for a block. So this allocates one
// byte from the pool to find out.
DeviceOrdinal device_of(PFN_cuMemAllocFromPoolAsync_v11020 allocate, CUmemoryPool pool,
                        CUstream stream) {
  if (const std::optional<DeviceOrdinal> known = device_of_cuda_pool(pool)) {
    return *known;
  }
  CUdeviceptr probe = 0;
  if (settings().limit == 0 || allocate(&probe, 1, pool, stream) != CUDA_SUCCESS) {
    return current_device();
  }
  const PoolMembership member = pool_of(probe);
  free_probe(probe, stream);
  return member.on_host || member.is_managed ? kNoDevice
         : member.device != kNoDevice        ? member.device
                                             : current_device();
}

CUresult alloc(PFN_cuMemAlloc_v3020 real, CUdeviceptr* out, size_t size) {
  const auto run = [&] { return real(out, size); };
  return out != nullptr ? place_address(out, size, run) : run();
}

CUresult alloc_pitch(PFN_cuMemAllocPitch_v3020 real, CUdeviceptr* out, size_t* pitch, size_t width,
                     size_t height, unsigned element_size) {
  const auto run = [&] { return real(out, pitch, width, height, element_size); };
  const size_t row = (width + 511) / 512 * 512;
  size_t bytes = 0;
  if (out == nullptr || pitch == nullptr || __builtin_mul_overflow(row, height, &bytes)) {
    return run();
  }
  *pitch = row;  // for spilled memory; the driver sets its own
  return place_address(out, bytes, run);
}

CUresult free(PFN_cuMemFree_v3020 real, CUdeviceptr address) {
  CUresult result = CUDA_SUCCESS;
  return free_spilled(address, result) ? result : real(address);
}

CUresult create(PFN_cuMemCreate_v10020 real, CUmemGenericAllocationHandle* out, size_t size,
                const CUmemAllocationProp* properties, unsigned long long flags) {
  const auto run = [&] { return real(out, size, properties, flags); };
  const std::optional<DeviceOrdinal> device =
      out != nullptr && properties != nullptr ? device_at(properties->location) : std::nullopt;
  if (!device) {
    return run();
  }
  return place(*device, size, run, [&] { return spill(out, size, *properties); });
}

CUresult release(PFN_cuMemRelease_v10020 real, CUmemGenericAllocationHandle handle) {
  forget_spilled(handle);
  return real(handle);
}

CUresult info(PFN_cuMemGetInfo_v3020 real, size_t* free, size_t* total) {
  const CUresult result = real(free, total);
  if (result == CUDA_SUCCESS && free != nullptr) {
    *free = limited_free(current_device(), *free);
  }
  if (result == CUDA_SUCCESS && total != nullptr) {
    *total = limited_total(*total);
  }
  return result;
}

CUresult total(PFN_cuDeviceTotalMem_v3020 real, size_t* total, CUdevice device) {
  const CUresult result = real(total, device);
  if (result == CUDA_SUCCESS && total != nullptr) {
    *total = limited_total(*total);
  }
  return result;
}

}  // namespace vramtap::interpose::policy
