// PyTorch reports each block to its profiler. libvramtap.so gets that call first, and passes it
// here.
#include "interpose/null_device/libraries/library.h"
#include "interpose/null_device/runtime/usage.h"
#include "interpose/null_device/runtime/values.h"

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

namespace null_device {

void report_usage(void* address, int64_t change, size_t allocated, size_t reserved,
                  uint16_t device) asm(REPORT_USAGE);

void report_usage(void* address, int64_t change, size_t allocated, size_t reserved,
                  uint16_t device) {
  if (is_device_address(address) && change > 0) {
    on_block_taken(change, reserved);
  } else if (is_device_address(address)) {
    on_block_freed(address, -change);
  }
  static auto* const original = real_function<decltype(report_usage)>("libc10.so", REPORT_USAGE);
  if (original != nullptr) {
    original(address, change, allocated, reserved, device);
  }
}

}  // namespace null_device
