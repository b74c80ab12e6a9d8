#include "collector/card/nvml.h"

#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <stdexcept>

namespace vramtap::card {
namespace {

// The _v2 lists have all that is needed, and older drivers lack _v3.
using ListProcesses = nvmlReturn_t (*)(nvmlDevice_t, unsigned*, nvmlProcessInfo_v2_t*);

template <class Function>
void bind(void* library, Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) {
    throw std::runtime_error(std::string("this driver's NVML has no ") + name);
  }
}

std::optional<std::vector<pb::Holder>> list(ListProcesses function, nvmlDevice_t device) {
  constexpr size_t kMostProcesses = size_t{1} << 16;
  std::vector<nvmlProcessInfo_v2_t> processes;
  nvmlReturn_t status = NVML_ERROR_INSUFFICIENT_SIZE;
  unsigned count = 0;
  for (size_t room = 64; status == NVML_ERROR_INSUFFICIENT_SIZE && room <= kMostProcesses;
       room *= 4) {
    processes.resize(room);
    count = static_cast<unsigned>(room);
    status = function(device, &count, processes.data());
  }
  if (status != NVML_SUCCESS) {
    return std::nullopt;
  }
  std::vector<pb::Holder> holders(std::min<size_t>(count, processes.size()));
  for (size_t index = 0; index < holders.size(); ++index) {
    const unsigned long long bytes = processes[index].usedGpuMemory;
    holders[index].set_pid(processes[index].pid);
    if (bytes != static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE)) {
      holders[index].set_bytes(bytes);
    }
  }
  return holders;
}

}  // namespace

struct Nvml::Functions {
  decltype(&nvmlDeviceGetCount_v2) count;
  decltype(&nvmlDeviceGetHandleByIndex_v2) by_index;
  decltype(&nvmlDeviceGetHandleByUUID) by_uuid;
  decltype(&nvmlDeviceGetIndex) index;
  decltype(&nvmlDeviceGetUUID) uuid;
  decltype(&nvmlDeviceGetName) name;
  decltype(&nvmlDeviceGetMemoryInfo) memory;
  decltype(&nvmlDeviceGetDeviceHandleFromMigDeviceHandle) parent_of_slice;  // null before MIG
  ListProcesses computing;
  ListProcesses drawing;
};

Nvml::Nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::runtime_error(dlerror());
  }
  Functions call{};
  decltype(&nvmlInit_v2) init = nullptr;
  decltype(&nvmlErrorString) describe_error = nullptr;
  bind(library, init, "nvmlInit_v2");
  bind(library, describe_error, "nvmlErrorString");
  bind(library, call.count, "nvmlDeviceGetCount_v2");
  bind(library, call.by_index, "nvmlDeviceGetHandleByIndex_v2");
  bind(library, call.by_uuid, "nvmlDeviceGetHandleByUUID");
  bind(library, call.index, "nvmlDeviceGetIndex");
  bind(library, call.uuid, "nvmlDeviceGetUUID");
  bind(library, call.name, "nvmlDeviceGetName");
  bind(library, call.memory, "nvmlDeviceGetMemoryInfo");
  bind(library, call.computing, "nvmlDeviceGetComputeRunningProcesses_v2");
  bind(library, call.drawing, "nvmlDeviceGetGraphicsRunningProcesses_v2");
  call.parent_of_slice = reinterpret_cast<decltype(call.parent_of_slice)>(
      dlsym(library, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle"));
  if (const nvmlReturn_t status = init(); status != NVML_SUCCESS) {
    throw std::runtime_error(describe_error(status));
  }
  call_ = std::make_shared<const Functions>(call);
}

std::vector<Nvml::Handle> Nvml::devices() const {
  unsigned count = 0;
  call_->count(&count);
  std::vector<Handle> handles;
  for (unsigned index = 0; index < count; ++index) {
    // A container may be denied access to some devices.
    if (Handle device = nullptr; call_->by_index(index, &device) == NVML_SUCCESS) {
      handles.push_back(device);
    }
  }
  return handles;
}

Nvml::Handle Nvml::find_device(const std::string& uuid) const {
  Handle device = nullptr;
  const std::string as_slice = "MIG" + uuid.substr(uuid.find('-'));
  const bool found = call_->by_uuid(uuid.c_str(), &device) == NVML_SUCCESS ||
                     call_->by_uuid(as_slice.c_str(), &device) == NVML_SUCCESS;
  return found ? device : nullptr;
}

pb::Device Nvml::describe(Handle device) const {
  pb::Device described;
  char text[NVML_DEVICE_NAME_V2_BUFFER_SIZE] = {};
  // A MIG slice's index is relative to its card, and would be mistaken for the index of another
  // card.
  Handle card = nullptr;
  if (call_->parent_of_slice == nullptr || call_->parent_of_slice(device, &card) != NVML_SUCCESS) {
    card = device;
  }
  if (unsigned index = 0; call_->index(card, &index) == NVML_SUCCESS) {
    described.set_index(index);
  }
  if (call_->uuid(device, text, sizeof text) == NVML_SUCCESS) {
    described.set_uuid(text);
  }
  if (call_->name(device, text, sizeof text) == NVML_SUCCESS) {
    described.set_name(text);
  }
  return described;
}

std::optional<uint64_t> Nvml::footprint(Handle device, int pid) const {
  const std::optional<std::vector<pb::Holder>> holders = list(call_->computing, device);
  if (!holders) {
    return std::nullopt;
  }
  std::optional<uint64_t> bytes;
  for (const pb::Holder& holder : *holders) {
    if (holder.pid() != static_cast<unsigned>(pid)) {
      continue;
    }
    // Some sandboxes list every process under one pid.
    if (!holder.has_bytes() || (bytes && *bytes != holder.bytes())) {
      return std::nullopt;
    }
    bytes = holder.bytes();
  }
  return bytes.value_or(0);
}

pb::Card Nvml::read_card(Handle device) const {
  nvmlMemory_t memory{};
  if (call_->memory(device, &memory) != NVML_SUCCESS) {
    memory = {};
  }
  std::vector<pb::Holder> holders =
      list(call_->computing, device).value_or(std::vector<pb::Holder>{});
  for (pb::Holder& holder : list(call_->drawing, device).value_or(std::vector<pb::Holder>{})) {
    if (std::ranges::find(holders, holder.pid(), &pb::Holder::pid) == holders.end()) {
      holders.push_back(std::move(holder));
    }
  }
  std::ranges::stable_sort(holders, std::greater(), &pb::Holder::bytes);
  pb::Card card;
  card.set_total(memory.total);
  card.set_free(memory.free);
  card.mutable_holders()->Assign(holders.begin(), holders.end());
  return card;
}

}  // namespace vramtap::card
