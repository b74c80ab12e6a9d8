// The workload's own account of a run, printed beside PyTorch's. It is the expected value where
// PyTorch keeps none: with caching off, and for the peak of blocks that wait for a stream.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <ostream>
#include <vector>

#include "binding.h"

namespace workload {

// Any thread may call any method. The peaks are exact only when one thread does.
class Tally {
 public:
  explicit Tally(int device_count) : devices_(device_count) {}

  void allocated(int device, std::int64_t bytes, std::uintptr_t address);
  void freed(int device, std::int64_t bytes);
  void refused(int device, std::int64_t bytes);
  void used_stream(int device, int number, std::uintptr_t handle);

  // One JSON object, with a row for each device on which memory was asked for.
  void print(std::ostream& out);

 private:
  struct Device {
    binding::Level asked;
    std::int64_t pending_peak = 0;
    std::int64_t allocations = 0;
    std::int64_t frees = 0;
    std::uint64_t address_hash = 0;
    std::vector<std::int64_t> refused;
    std::map<int, std::uintptr_t> streams;
  };

  static void print_device(std::ostream& out, int index, const Device& device);

  std::mutex mutex_;
  std::vector<Device> devices_;
};

}  // namespace workload
