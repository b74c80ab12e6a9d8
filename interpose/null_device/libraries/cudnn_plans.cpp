// cuDNN's graph API, through which PyTorch plans convolutions and attention. From 9.8 on, the job's
// own cuDNN can plan for a card that is only described to it, and so gives real workspace sizes.
// For an older one, each graph has one engine here, which needs no workspace.
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "interpose/null_device/libraries/cudnn.h"
#include "interpose/null_device/machine/attributes.h"

namespace null_device {
namespace {

// From cudnn_graph.h.
enum DescriptorType : uint8_t {
  kEngine = 2,
  kEngineHeuristic = 4,
  kExecutionPlan = 5,
  kOperationGraph = 15,
  kTensor = 17,
  kDeviceProperties = 38,
};
enum AttributeType : uint8_t { kHandle = 0, kInt64 = 3, kDescriptor = 15, kChar = 24, kInt32 = 23 };
enum Attribute : uint16_t {
  kHeuristicResults = 202,
  kHeuristicDevice = 204,
  kConfigurationEngine = 300,
  kPlanConfiguration = 401,
  kPlanWorkspace = 402,
  kPlanDevice = 407,
  kGraphEngineCount = 802,
  kTensorDataType = 901,
  kTensorDimensions = 902,
  kTensorIsVirtual = 907,
  kEngineDevice = 1307,
  kDeviceJson = 2702,
};

std::string card_as_json() {
  const vramtap::DryCard& card = settings().card;
  const auto number = [](CUdevice_attribute attribute) { return attribute_of_card(attribute); };
  const std::pair<const char*, int64_t> numbers[] = {
      {"deviceVer", card.architecture.major * 100 + card.architecture.minor * 10},
      {"multiProcessorCount", card.multiprocessors},
      {"warpSize", number(CU_DEVICE_ATTRIBUTE_WARP_SIZE)},
      {"maxSharedMemoryPerBlock", number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)},
      {"maxSharedMemoryPerBlockOptin",
       number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)},
      {"reservedSharedMemoryPerBlock",
       number(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)},
      {"maxRegistersPerSM", number(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)},
      {"regsPerBlock", number(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)},
      {"maxCtasPerSM", card.architecture.blocks_per_multiprocessor},
      {"maxThreadsPerBlock", number(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)},
      {"maxThreadsPerSM", card.architecture.threads_per_multiprocessor},
      {"totalGlobalMem", card.bytes},
      {"smClockRateKHz", number(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)},
      {"memClockRateKHz", number(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)},
      {"l2CacheSize", number(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)},
      {"memoryBusWidth", number(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)},
      {"supportCoopLaunch", 1},
      {"pciDeviceId", 0},
      {"isTccDriver", 0},
      {"cudaDeviceId", 0},
      {"driverVer", settings().driver_version},
  };
  std::string json = R"({"maxBlockSize":[1024,1024,64],"maxGridSize":[2147483647,65535,65535],)";
  for (const auto& [key, value] : numbers) {
    json += '"' + std::string(key) + "\":" + std::to_string(value) + ',';
  }
  return json + R"("deviceName":")" + card.product + "\"}";
}

// Null if this cuDNN is too old for that, or wants to be told more than we know.
void* described_card() {
  static void* const descriptor = []() -> void* {
    if (real_function<size_t()>(kCudnnSoname, "cudnnGetVersion")() < 90800) {
      return nullptr;
    }
    void* made = nullptr;
    const std::string json = card_as_json();
    REAL_CUDNN(cudnnBackendCreateDescriptor, int{kDeviceProperties}, &made);
    REAL_CUDNN(cudnnBackendSetAttribute, made, int{kDeviceJson}, int{kChar}, json.size(),
               json.data());
    return REAL_CUDNN(cudnnBackendFinalize, made) == kSucceeded ? made : nullptr;
  }();
  return descriptor;
}

bool plans_without_a_device() { return described_card() != nullptr; }

struct Descriptor {
  int type;
  uint64_t elements = 0;  // of a tensor that has memory
  uint64_t item_bytes = 4;
  bool is_virtual = false;
};

std::mutex descriptors_mutex;
auto& descriptors = *new std::map<void*, Descriptor>;  // never destroyed

// Only the thread that is building a descriptor uses its entry.
Descriptor& entry_for(void* descriptor) {
  const std::lock_guard lock(descriptors_mutex);
  return descriptors[descriptor];
}

// Of the graph that this thread is building.
thread_local uint64_t tensor_bytes = 0;

void follow_tensor(Descriptor& tensor, int attribute, int64_t count, const void* values) {
  if (attribute == kTensorDimensions) {
    tensor.elements = 1;
    for (int64_t index = 0; index < count; ++index) {
      tensor.elements *= static_cast<const int64_t*>(values)[index];
    }
  } else if (attribute == kTensorIsVirtual) {
    tensor.is_virtual = *static_cast<const bool*>(values);
  } else if (attribute == kTensorDataType) {
    constexpr int kDouble = 1;
    constexpr int kHalf = 2;
    constexpr int kBfloat16 = 9;
    const int type = *static_cast<const int*>(values);
    tensor.item_bytes = type == kDouble ? 8 : type == kHalf || type == kBfloat16 ? 2 : 4;
  }
}

// Lists that the only engine does not have, such as its notes and knobs, are empty.
LibraryStatus answer_for_one_engine(int attribute, int type, int64_t wanted, int64_t* count,
                                    void* out) {
  const bool is_number = wanted == 1 && out != nullptr && (type == kInt64 || type == kInt32);
  if (is_number) {
    const int64_t number = attribute == kGraphEngineCount ? 1 : 0;
    std::memcpy(out, &number, type == kInt64 ? 8 : 4);
  }
  // The caller has made these descriptors, and there is nothing to put in them.
  const bool is_descriptor = attribute == kHeuristicResults || attribute == kConfigurationEngine ||
                             attribute == kPlanConfiguration;
  if (count != nullptr) {
    *count = is_number || is_descriptor ? 1 : 0;
  }
  return kSucceeded;
}

}  // namespace

void note_cudnn_workspace(uint64_t bytes, uint64_t most) {
  static std::mutex mutex;
  static uint64_t largest = 0;
  static uint64_t largest_possible = 0;
  const std::lock_guard lock(mutex);
  largest = std::max(largest, bytes);
  largest_possible = std::max(largest_possible, most);
  note_estimate("cuDNN's workspaces", DryScope::kBlocks, largest, largest_possible);
}

extern "C" {

LibraryStatus cudnnCreate(void** handle) {
  constexpr LibraryStatus kDeviceAllocationFailed = 4004;
  *handle = new_handle();
  return take_overhead(8 * kMiB) ? kSucceeded : kDeviceAllocationFailed;
}

LibraryStatus cudnnGetStream(void* /*handle*/, void** stream) {
  *stream = nullptr;
  return kSucceeded;
}

LibraryStatus cudnnBackendCreateDescriptor(int type, void** out) {
  if (!plans_without_a_device()) {
    *out = new_handle();
  } else if (const LibraryStatus status = REAL_CUDNN(cudnnBackendCreateDescriptor, type, out)) {
    return status;
  }
  entry_for(*out) = {type};
  return kSucceeded;
}

LibraryStatus cudnnBackendDestroyDescriptor(void* descriptor) {
  {
    const std::lock_guard lock(descriptors_mutex);
    descriptors.erase(descriptor);
  }
  return plans_without_a_device() ? REAL_CUDNN(cudnnBackendDestroyDescriptor, descriptor)
                                  : kSucceeded;
}

LibraryStatus cudnnBackendSetAttribute(void* descriptor, int attribute, int type, int64_t count,
                                       const void* values) {
  follow_tensor(entry_for(descriptor), attribute, count, values);
  return plans_without_a_device() && type != kHandle
             ? REAL_CUDNN(cudnnBackendSetAttribute, descriptor, attribute, type, count, values)
             : kSucceeded;
}

LibraryStatus cudnnBackendFinalize(void* descriptor) {
  const Descriptor& entry = entry_for(descriptor);
  if (entry.type == kTensor && !entry.is_virtual) {
    tensor_bytes += entry.elements * entry.item_bytes;
  } else if (entry.type == kOperationGraph) {
    // The usual algorithms need at most a copy of each tensor in another layout.
    note_cudnn_workspace(0, std::exchange(tensor_bytes, 0));
  }
  if (!plans_without_a_device()) {
    return kSucceeded;
  }
  constexpr std::pair<int, int> kNeedsTheCard[] = {{kEngineHeuristic, kHeuristicDevice},
                                                   {kEngine, kEngineDevice},
                                                   {kExecutionPlan, kPlanDevice}};
  for (const auto& [type, attribute] : kNeedsTheCard) {
    if (entry.type == type) {
      void* card = described_card();
      REAL_CUDNN(cudnnBackendSetAttribute, descriptor, attribute, int{kDescriptor}, int64_t{1},
                 &card);
    }
  }
  return REAL_CUDNN(cudnnBackendFinalize, descriptor);
}

LibraryStatus cudnnBackendGetAttribute(void* descriptor, int attribute, int type, int64_t wanted,
                                       int64_t* count, void* out) {
  return plans_without_a_device()
             ? REAL_CUDNN(cudnnBackendGetAttribute, descriptor, attribute, type, wanted, count, out)
             : answer_for_one_engine(attribute, type, wanted, count, out);
}

LibraryStatus cudnnBackendExecute(void* /*handle*/, void* plan) {
  int64_t workspace = 0;
  cudnnBackendGetAttribute(plan, kPlanWorkspace, kInt64, 1, nullptr, &workspace);
  note_cudnn_workspace(workspace, 0);
  return kSucceeded;
}

}  // extern "C"
}  // namespace null_device
