// NVML, opened at run time: a machine may have the CUDA driver without it.
#pragma once

#include <nvml.h>

#include <cstdint>
#include <optional>
#include <string>

namespace vramtap::collector {

class Nvml {
 public:
  // May take a second on a machine with many GPUs.
  static std::optional<Nvml> open();

  // By UUID, since CUDA and NVML number devices differently.
  [[nodiscard]] std::optional<nvmlDevice_t> find_device(const std::string& uuid) const;
  [[nodiscard]] std::optional<unsigned> index_of(nvmlDevice_t device) const;

  // What nvidia-smi shows for the process: 0 if it is not listed, nothing if NVML cannot say.
  [[nodiscard]] std::optional<uint64_t> footprint(nvmlDevice_t device, int pid) const;

 private:
  decltype(&nvmlDeviceGetHandleByUUID) by_uuid_ = nullptr;
  decltype(&nvmlDeviceGetIndex) index_ = nullptr;
  nvmlReturn_t (*processes_)(nvmlDevice_t, unsigned*, nvmlProcessInfo_v2_t*) = nullptr;
};

}  // namespace vramtap::collector
