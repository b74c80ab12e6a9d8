// What the tests add to the null device's driver: a log, injected faults, and a function from the
// future.
#include <fcntl.h>

#include <vector>

#include "interpose/null_device/driver/device_memory.h"
#include "interpose/null_device/driver/dispatch.h"
#include "interpose/null_device/driver/variant.h"
#include "variables.h"
#include "work.h"

namespace sim {
namespace {

struct Fault {
  std::string symbol;
  uint64_t nth;  // Counts from 1.
  int code;
  uint64_t calls = 0;
};

std::string_view take_until(std::string_view& text, char separator) {
  const size_t end = text.find(separator);
  const std::string_view front = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  return front;
}

std::vector<Fault> faults(const char* name) {
  std::vector<Fault> found;
  for (std::string_view list = variable(name); !list.empty();) {
    std::string_view item = take_until(list, ',');
    const std::string_view symbol = take_until(item, ':');
    const auto nth = parse<uint64_t>(name, take_until(item, ':'));
    found.push_back({std::string(symbol), nth, parse<int>(name, item)});
  }
  return found;
}

// Opens the file each time, since the program may close any descriptor.
void log_call(std::string_view symbol) {
  static const auto& file = *new std::string(path("SIM_LOG"));
  if (file.empty()) {
    return;
  }
  const std::string line = std::string(symbol) + '\n';
  const int fd = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0 || write(fd, line.data(), line.size()) < 0) {
    std::perror("simulated driver: cannot write SIM_LOG");
  }
  close(fd);
}

CUresult injected_fault(std::string_view symbol) {
  static auto& all = *new std::vector<Fault>(faults("SIM_FAIL"));
  CUresult result = CUDA_SUCCESS;
  for (Fault& fault : all) {
    if (fault.symbol == symbol && ++fault.calls == fault.nth) {
      result = static_cast<CUresult>(fault.code);
    }
  }
  return result;
}

// An invented form of cuMemAlloc, whose arguments are in another order.
CUresult allocate_in_the_future(size_t size, unsigned flags, CUdeviceptr* out) {
  const null_device::DriverCall call("cuMemAlloc_v3", null_device::Needs::kContext, nullptr);
  if (call.status() != CUDA_SUCCESS) {
    return call.status();
  }
  return flags == 0 ? null_device::memory_alloc(out, size) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace
}  // namespace sim

CUresult null_device::screen_call(std::string_view symbol, const void* /*caller*/) {
  sim::log_call(symbol);
  return sim::injected_fault(symbol);
}

// The collector has to find that out through NVML.
void null_device::tell_footprint(int /*device*/, uint64_t /*bytes*/) {}

void* null_device::choose_entry_point(const char* name, int version, void* listed) {
  const bool is_future = std::string_view(name) == "cuMemAlloc" && version > 13000;
  return is_future           ? reinterpret_cast<void*>(sim::allocate_in_the_future)
         : listed != nullptr ? listed
                             : sim::copy_named(name);
}
