// The null device's NVML: a view of the usage table that the null device writes.
#define NVML_NO_UNVERSIONED_FUNC_DEFS  // Also declares the _v2 forms of the process lists.
#include <nvml.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <utility>

#include "interpose/null_device/machine/identity.h"
#include "interpose/null_device/machine/usage_table.h"

// A handle points at one of these. Its position is CUDA's number for the device.
struct nvmlDevice_st {};

namespace null_device {
namespace {

std::array<nvmlDevice_st, size_t{2} * kMaxDevices> handles;  // the cards, then a MIG slice of each
std::atomic<int> users;

int number_of(nvmlDevice_t device) {
  return static_cast<int>(device - handles.data()) % kMaxDevices;
}
bool is_slice(nvmlDevice_t device) { return device >= &handles[kMaxDevices]; }

// Converts CUDA's number to NVML's index, and back.
int renumber(int number) {
  return settings().nvml_reversed ? settings().devices - 1 - number : number;
}

nvmlReturn_t check(bool arguments_valid) {
  if (users == 0) {
    return NVML_ERROR_UNINITIALIZED;
  }
  return arguments_valid ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t check(nvmlDevice_t device, const void* out) {
  const bool is_handle =
      std::ranges::any_of(handles, [&](const auto& known) { return &known == device; });
  return check(out != nullptr && is_handle && number_of(device) < settings().devices);
}

template <class Predicate>
nvmlReturn_t find_device(const char* key, nvmlDevice_t* out, Predicate matches) {
  if (const auto status = check(key != nullptr && out != nullptr)) {
    return status;
  }
  for (int device = 0; device < settings().devices; ++device) {
    if (matches(device)) {
      *out = &handles[device];
      return NVML_SUCCESS;
    }
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t copy_text(const std::string& text, char* out, unsigned length) {
  if (text.size() >= length) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  std::memcpy(out, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

std::vector<ProcessUsage> living_processes(nvmlDevice_t device) {
  UsageTable usage_table(UsageTable::Role::kReader);
  usage_table.forget_dead();
  return usage_table.processes(number_of(device));
}

template <class Memory>
nvmlReturn_t memory_info(nvmlDevice_t device, Memory* out) {
  if (!settings().nvml_has_totals) {
    return NVML_ERROR_NOT_SUPPORTED;
  }
  out->total = settings().card.bytes;
  out->used = 0;
  for (const ProcessUsage& process : living_processes(device)) {
    out->used += process.bytes;
  }
  out->free = out->total - std::min(out->total, out->used);
  return NVML_SUCCESS;
}

enum class Work { kCompute, kGraphics };

nvmlReturn_t list_processes(Work work, nvmlDevice_t device, unsigned* count,
                            nvmlProcessInfo_t* out) {
  if (const auto status = check(device, count)) {
    return status;
  }
  auto processes = work == Work::kCompute ? living_processes(device) : std::vector<ProcessUsage>();
  std::erase_if(processes, [](const ProcessUsage& one) {
    return std::cmp_equal(one.pid, settings().nvml_hidden_pid);
  });
  const unsigned room = *count;
  *count = processes.size();
  if (processes.size() > room) {
    return NVML_ERROR_INSUFFICIENT_SIZE;
  }
  if (out == nullptr) {
    return check(processes.empty());
  }
  constexpr unsigned kNoInstance = 0xFFFFFFFF;
  for (const ProcessUsage& process : processes) {
    *out++ = {process.pid + settings().nvml_pid_offset,
              settings().nvml_has_bytes ? process.bytes : UINT64_MAX, kNoInstance, kNoInstance};
  }
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  settings();  // Read now, before the program can change its folder.
  ++users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }
nvmlReturn_t nvmlInitWithFlags(unsigned /*flags*/) { return nvmlInit_v2(); }

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* cudaDriverVersion) {
  *cudaDriverVersion = settings().driver_version;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  int before = users;
  while (before > 0 && !users.compare_exchange_weak(before, before - 1)) {
  }
  return before > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS:
      return "Success";
    case NVML_ERROR_UNINITIALIZED:
      return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_NOT_FOUND:
      return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
      return "Insufficient Size";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH:
      return "Argument Version Mismatch";
    default:
      return "Unknown Error";
  }
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* deviceCount) {
  if (const auto status = check(deviceCount != nullptr)) {
    return status;
  }
  *deviceCount = settings().devices;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  const bool exists = index < static_cast<unsigned>(settings().devices);
  if (const auto status = check(exists && device != nullptr)) {
    return status;
  }
  *device = &handles[renumber(static_cast<int>(index))];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  const bool wants_slice = settings().nvml_has_slices;
  const nvmlReturn_t status = find_device(uuid, device, [&](int number) {
    return (wants_slice ? "MIG" : "GPU") + uuid_text(number).substr(3) == uuid;
  });
  if (status == NVML_SUCCESS && wants_slice) {
    *device += kMaxDevices;
  }
  return status;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t migDevice,
                                                          nvmlDevice_t* device) {
  if (const auto status = check(migDevice, device)) {
    return status;
  }
  *device = &handles[number_of(migDevice)];
  return check(is_slice(migDevice));
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pciBusId, nvmlDevice_t* device) {
  return find_device(pciBusId, device, [&](int number) {
    unsigned bus = 0;
    return std::sscanf(pciBusId, "%*x:%x:", &bus) == 1 && bus == kFirstPciBus + number;
  });
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  if (const auto status = check(device, index)) {
    return status;
  }
  *index = is_slice(device) ? 0 : renumber(number_of(device));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  const auto status = check(device, uuid);
  return status == NVML_SUCCESS ? copy_text(uuid_text(number_of(device)), uuid, length) : status;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  const auto status = check(device, name);
  return status == NVML_SUCCESS ? copy_text(settings().card.product, name, length) : status;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  const auto status = check(device, utilization);
  if (status == NVML_SUCCESS) {
    *utilization = {};
  }
  return status;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  const auto status = check(device, memory);
  return status == NVML_SUCCESS ? memory_info(device, memory) : status;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (const auto status = check(device, memory)) {
    return status;
  }
  if (memory->version != nvmlMemory_v2) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  memory->reserved = 0;
  return memory_info(device, memory);
}

// PyTorch insists on this, but only to add other processes to the text of an OOM.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t /*device*/, unsigned* infoCount,
                                                  nvmlProcessInfo_v1_t* /*infos*/) {
  *infoCount = 0;
  return NVML_SUCCESS;
}

// PyTorch 2.13 insists that this succeeds. Every version of the answer starts with these fields.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t /*device*/,
                                         nvmlGpuFabricInfoV_t* gpuFabricInfo) {
  std::ranges::fill(gpuFabricInfo->clusterUuid, 0);
  gpuFabricInfo->status = NVML_ERROR_NOT_SUPPORTED;
  gpuFabricInfo->cliqueId = 0;
  gpuFabricInfo->state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_v2_t* infos) {
  return list_processes(Work::kCompute, device, infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                     nvmlProcessInfo_t* infos) {
  return list_processes(Work::kCompute, device, infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device, unsigned* infoCount,
                                                      nvmlProcessInfo_v2_t* infos) {
  return list_processes(Work::kGraphics, device, infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* infoCount,
                                                      nvmlProcessInfo_t* infos) {
  return list_processes(Work::kGraphics, device, infoCount, infos);
}

}  // extern "C"
}  // namespace null_device
