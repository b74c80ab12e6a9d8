// Asks NVML for the job's footprint on a thread of its own, since NVML can block for seconds.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "proto/ring/layout.h"
#include "trace.pb.h"

namespace vramtap::collector {

class Sampler {
 public:
  struct Reading {
    uint64_t started_ns;
    // These two are read from the ring's header before NVML is asked.
    uint64_t driver_changes;
    uint64_t ring_head;
    std::vector<std::pair<DeviceOrdinal, uint64_t>> footprints;
    std::vector<pb::Device> identified;  // devices whose index has become known
    std::vector<pb::Card> cards;         // those on which the other holders have changed
  };

  explicit Sampler(ring::Header& header) : header_(header), pid_(header.pid) {}

  void watch(const pb::Device& device);
  void sample_now();
  // Cuts a long pause short if the job has changed anything since the last reading.
  void look_for_change();
  // Makes the next reading also list the other processes on each device.
  void read_cards();

  // The readings that have finished since the last call.
  std::vector<Reading> take_readings();

 private:
  void work(const std::stop_token& stop);

  ring::Header& header_;
  int pid_;
  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::optional<uint64_t> steady_at_;  // `driver_changes`, during a long pause
  bool sample_requested_ = false;
  bool cards_wanted_ = false;
  std::vector<pb::Device> new_devices_;
  std::vector<Reading> readings_;
  std::jthread thread_{[this](const std::stop_token& stop) { work(stop); }};
};

}  // namespace vramtap::collector
