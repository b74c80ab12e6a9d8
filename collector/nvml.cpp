#include "collector/nvml.h"

#include <dlfcn.h>
#include <spdlog/spdlog.h>

#include <vector>

namespace vramtap::collector {
namespace {

template <class Function>
bool bind(void* library, Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

std::optional<Nvml> Nvml::open() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  Nvml nvml;
  decltype(&nvmlInit_v2) init = nullptr;
  // The _v2 list has all that is needed, and older drivers lack _v3.
  if (library == nullptr || !bind(library, init, "nvmlInit_v2") ||
      !bind(library, nvml.by_uuid_, "nvmlDeviceGetHandleByUUID") ||
      !bind(library, nvml.index_, "nvmlDeviceGetIndex") ||
      !bind(library, nvml.processes_, "nvmlDeviceGetComputeRunningProcesses_v2")) {
    spdlog::debug("no NVML: {}", dlerror());
    return std::nullopt;
  }
  if (const nvmlReturn_t status = init(); status != NVML_SUCCESS) {
    spdlog::debug("NVML did not start: error {}", static_cast<int>(status));
    return std::nullopt;
  }
  return nvml;
}

std::optional<nvmlDevice_t> Nvml::find_device(const std::string& uuid) const {
  nvmlDevice_t device = nullptr;
  const std::string as_slice = "MIG" + uuid.substr(uuid.find('-'));
  return by_uuid_(uuid.c_str(), &device) == NVML_SUCCESS ||
                 by_uuid_(as_slice.c_str(), &device) == NVML_SUCCESS
             ? std::optional(device)
             : std::nullopt;
}

std::optional<unsigned> Nvml::index_of(nvmlDevice_t device) const {
  unsigned index = 0;
  return index_(device, &index) == NVML_SUCCESS ? std::optional(index) : std::nullopt;
}

std::optional<uint64_t> Nvml::footprint(nvmlDevice_t device, int pid) const {
  constexpr size_t kMostProcesses = size_t{1} << 16;
  std::vector<nvmlProcessInfo_v2_t> processes;
  nvmlReturn_t status = NVML_ERROR_INSUFFICIENT_SIZE;
  unsigned count = 0;
  for (size_t room = 64; status == NVML_ERROR_INSUFFICIENT_SIZE && room <= kMostProcesses;
       room *= 4) {
    processes.resize(room);
    count = static_cast<unsigned>(room);
    status = processes_(device, &count, processes.data());
  }
  if (status != NVML_SUCCESS) {
    return std::nullopt;
  }
  processes.resize(std::min<size_t>(count, processes.size()));
  std::optional<uint64_t> bytes;
  for (const nvmlProcessInfo_v2_t& process : processes) {
    if (process.pid != static_cast<unsigned>(pid)) {
      continue;
    }
    // Some sandboxes list every process under one pid.
    if (process.usedGpuMemory == static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE) ||
        (bytes && *bytes != process.usedGpuMemory)) {
      return std::nullopt;
    }
    bytes = process.usedGpuMemory;
  }
  return bytes.value_or(0);
}

}  // namespace vramtap::collector
