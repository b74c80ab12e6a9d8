#include "tally.h"

#include <algorithm>
#include <utility>

namespace workload {
namespace {

std::int64_t pending_bytes(const binding::Stats& stats) {
  return stats.active.current - stats.allocated.current;
}

std::ostream& operator<<(std::ostream& out, const binding::Level& level) {
  return out << R"({"current": )" << level.current << R"(, "peak": )" << level.peak << '}';
}

}  // namespace

void Tally::allocated(int device, std::int64_t bytes, std::uintptr_t address) {
  const std::lock_guard lock(mutex_);
  Device& row = devices_.at(device);
  row.asked.current += bytes;
  row.asked.peak = std::max(row.asked.peak, row.asked.current);
  row.allocations += 1;
  row.address_hash = row.address_hash * 1000003 + address;
}

void Tally::freed(int device, std::int64_t bytes) {
  // Only a free adds to the pending bytes, so a look after each one cannot miss their peak.
  const std::int64_t pending = pending_bytes(binding::stats(device));
  const std::lock_guard lock(mutex_);
  Device& row = devices_.at(device);
  row.asked.current -= bytes;
  row.pending_peak = std::max(row.pending_peak, pending);
  row.frees += 1;
}

void Tally::refused(int device, std::int64_t bytes) {
  const std::lock_guard lock(mutex_);
  devices_.at(device).refused.push_back(bytes);
}

void Tally::used_stream(int device, int number, std::uintptr_t handle) {
  const std::lock_guard lock(mutex_);
  devices_.at(device).streams[number] = handle;
}

void Tally::print(std::ostream& out) {
  const std::lock_guard lock(mutex_);
  out << R"({"devices": [)";
  const char* separator = "\n";
  for (int index = 0; index < std::ssize(devices_); ++index) {
    const Device& device = devices_[index];
    if (device.allocations > 0 || !device.refused.empty()) {
      out << std::exchange(separator, ",\n");
      print_device(out, index, device);
    }
  }
  out << "]}\n";
}

void Tally::print_device(std::ostream& out, int index, const Device& device) {
  const binding::Stats stats = binding::stats(index);
  out << R"({"index": )" << index;
  out << R"(, "torch": {"allocated": )" << stats.allocated;
  out << R"(, "reserved": )" << stats.reserved;
  out << R"(, "requested": )" << stats.requested;
  out << R"(, "pending": )" << binding::Level{pending_bytes(stats), device.pending_peak};
  out << R"(, "allocations": )" << stats.allocations;
  out << R"(, "frees": )" << stats.frees;
  out << R"(, "num_ooms": )" << stats.ooms;
  out << R"(, "num_alloc_retries": )" << stats.retries;

  out << R"(}, "script": {"asked": )" << device.asked;
  out << R"(, "allocations": )" << device.allocations;
  out << R"(, "frees": )" << device.frees;
  out << R"(, "address_hash": )" << device.address_hash;
  out << R"(, "refused": [)";
  const char* separator = "";
  for (const std::int64_t bytes : device.refused) {
    out << std::exchange(separator, ", ") << bytes;
  }

  out << R"(]}, "streams": {)";
  separator = "";
  for (const auto& [number, handle] : device.streams) {
    out << std::exchange(separator, ", ") << '"' << number << "\": " << handle;
  }
  out << "}}";
}

}  // namespace workload
