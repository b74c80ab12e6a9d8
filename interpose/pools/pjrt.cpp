// The allocator's statistics are read after each call that can change them. They include its peak,
// so what rose and fell inside one call is not missed.
#include "interpose/pools/pjrt.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "interpose/cuda/queries.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/guest.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// All of this is as in pjrt_c_api.h, which has only been added to since version 0.40.
constexpr int kOldestPjrtMinor = 40;
enum PjrtSlot : uint8_t {
  kErrorDestroy = 0,
  kClientDestroy = 11,
  kClientDevices = 16,
  kBufferFromHost = 22,
  kHardwareId = 31,
  kMemoryStats = 34,
  kExecutableDevices = 52,
  kExecute = 55,
  kBufferDestroy = 58,
  kBufferDelete = 67,
  kBufferCopy = 69,
  kPjrtSlots
};

struct PjrtTable {
  size_t size;
  void* extensions;
  size_t version_size;
  void* version_extensions;
  int major;
  int minor;
  uintptr_t functions[kPjrtSlots];
};

// Each function takes a struct that starts like this, and returns an error or null.
template <class Results>
struct PjrtArguments {
  size_t size = sizeof(PjrtArguments);
  void* extensions = nullptr;
  void* subject;
  Results results{};
};
using AnyArguments = PjrtArguments<char>;

struct PjrtDeviceList {
  void* const* devices;
  size_t count;
};
struct PjrtStats {
  uint64_t in_use;
  uint64_t peak;
  bool has_peak;
  uint64_t others[48];  // with room for what later versions add
};

struct WatchedDevice {
  void* device;
  DeviceOrdinal ordinal;
  uint64_t in_use;
  uint64_t peak;
};
struct WatchedDevices {
  SpinLock lock;  // taken before the allocator's lock; the allocator never calls the table
  size_t count;
  WatchedDevice all[64];
};
constinit PerProcess<WatchedDevices> watched_devices;
constinit uintptr_t pjrt_functions[kPjrtSlots] = {};

void* call_pjrt(PjrtSlot slot, void* arguments) {
  return reinterpret_cast<void* (*)(void*)>(pjrt_functions[slot])(arguments);
}

template <class Results>
std::optional<Results> ask_pjrt(PjrtSlot slot, void* subject) {
  PjrtArguments<Results> arguments{.subject = subject};
  if (void* error = call_pjrt(slot, &arguments)) {
    AnyArguments destruction{.subject = error};
    reinterpret_cast<void (*)(void*)>(pjrt_functions[kErrorDestroy])(&destruction);
    return std::nullopt;
  }
  return arguments.results;
}

void watch_devices(WatchedDevices& known, const PjrtDeviceList& list) {
  for (void* device : std::span(list.devices, list.count)) {
    if (std::ranges::count(std::span(known.all, known.count), device, &WatchedDevice::device) ==
            0 &&
        known.count < std::size(known.all)) {
      known.all[known.count++] = {device,
                                  to_ordinal(ask_pjrt<int>(kHardwareId, device).value_or(-1))};
    }
  }
}

void read_totals(WatchedDevice& watched) {
  const auto publish_total = [&](uint64_t bytes) {
    publish_as_guest(xla_pool, {.size = bytes, .kind = Kind::kPoolUsed, .device = watched.ordinal});
    watched.in_use = bytes;
  };
  const std::optional<PjrtStats> stats = ask_pjrt<PjrtStats>(kMemoryStats, watched.device);
  if (!stats || watched.ordinal == kNoDevice) {
    Recording::current()->note("This JAX gives no memory statistics, so its use is not counted.");
    return;
  }
  if (stats->has_peak && stats->peak > watched.peak) {
    publish_total(watched.peak = stats->peak);
  }
  if (stats->in_use != watched.in_use) {
    publish_total(stats->in_use);
  }
}

// Calls the original function, then reads the statistics. `Lister` is the function that lists the
// devices of the call's subject; it is given only if the subject outlives the call.
template <PjrtSlot Slot, PjrtSlot Lister = kPjrtSlots>
void* call_and_read(AnyArguments* arguments) {
  void* error = call_pjrt(Slot, arguments);
  if (WatchedDevices* known = Recording::current() != nullptr ? watched_devices.get() : nullptr) {
    const KeepErrno keep;
    const std::lock_guard hold(known->lock);
    if constexpr (Lister != kPjrtSlots) {
      watch_devices(
          *known, ask_pjrt<PjrtDeviceList>(Lister, arguments->subject).value_or(PjrtDeviceList{}));
    }
    std::ranges::for_each(std::span(known->all, known->count), read_totals);
  }
  return error;
}

void* destroy_client(AnyArguments* arguments) {
  if (WatchedDevices* known = watched_devices.peek()) {
    const std::lock_guard hold(known->lock);
    known->count = 0;  // the devices of other clients are found again by their next call
  }
  return call_pjrt(kClientDestroy, arguments);
}

// The other allocators keep no statistics, or hide nothing from the driver.
bool uses_bfc() {
  const char* chosen = std::getenv("XLA_PYTHON_CLIENT_ALLOCATOR");
  return chosen == nullptr || strcasecmp(chosen, "default") == 0 || strcasecmp(chosen, "bfc") == 0;
}

}  // namespace

bool attach_to_pjrt(const Library& library) {
  auto* get_table = reinterpret_cast<PjrtTable* (*)()>(find_export(library, "GetPjrtApi"));
  PjrtTable* table = get_table != nullptr && uses_bfc() ? get_table() : nullptr;
  if (!library.has(reinterpret_cast<uintptr_t>(table), sizeof *table, PF_W) ||
      table->size < sizeof *table || table->version_size != 24 || table->major != 0 ||
      table->minor < kOldestPjrtMinor) {
    return false;
  }
  std::ranges::copy(table->functions, pjrt_functions);
  const std::pair<PjrtSlot, void* (*)(AnyArguments*)> wrappers[] = {
      {kClientDestroy, destroy_client},
      {kBufferDestroy, call_and_read<kBufferDestroy>},
      {kBufferDelete, call_and_read<kBufferDelete>},
      {kBufferCopy, call_and_read<kBufferCopy>},
      {kBufferFromHost, call_and_read<kBufferFromHost, kClientDevices>},
      {kExecute, call_and_read<kExecute, kExecutableDevices>}};
  return std::ranges::all_of(wrappers, [&](const auto& wrapper) {
    return library.overwrite(table->functions[wrapper.first],
                             reinterpret_cast<uintptr_t>(wrapper.second));
  });
}

}  // namespace vramtap::interpose
