#include "collector/sampler.h"

#include <map>
#include <utility>

#include "collector/nvml.h"

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

// Overhead grows as kernels are first used, which is mostly while the job is also allocating.
constexpr auto kWhileChanging = 20ms;
constexpr auto kWhileSteady = 250ms;
// Whatever NVML costs on this machine, it gets at most this share of the time.
constexpr int kRestFactor = 20;

}  // namespace

void Sampler::watch(const pb::Device& device) {
  {
    const std::lock_guard hold(mutex_);
    new_devices_.push_back(device);
  }
  sample_now();
}

void Sampler::sample_now() {
  const std::lock_guard hold(mutex_);
  hurry_ = true;
  wanted_.notify_one();
}

std::vector<Sampler::Round> Sampler::take_rounds() {
  const std::lock_guard hold(mutex_);
  return std::exchange(rounds_, {});
}

void Sampler::work(const std::stop_token& stop) {
  const std::optional<Nvml> nvml = Nvml::open();
  std::map<DeviceOrdinal, nvmlDevice_t> devices;
  std::chrono::nanoseconds pause = kWhileChanging;
  uint64_t changes_before = 0;
  std::unique_lock hold(mutex_);
  while (!stop.stop_requested()) {
    hurry_ = false;
    Round round{.started_ns = ring::now_ns()};
    std::vector<pb::Device> added = std::exchange(new_devices_, {});
    hold.unlock();

    for (pb::Device& device : added) {
      if (const auto handle = nvml ? nvml->find_device(device.uuid()) : std::nullopt) {
        devices[device.ordinal()] = *handle;
        if (const auto index = nvml->index_of(*handle)) {
          device.set_index(*index);
          round.identified.push_back(std::move(device));
        }
      }
    }
    const uint64_t asked_ns = ring::now_ns();
    round.driver_changes = header_.driver_changes;
    round.ring_head = header_.head;
    for (const auto& [ordinal, handle] : devices) {
      if (const auto bytes = nvml->footprint(handle, pid_)) {
        round.footprints.emplace_back(ordinal, *bytes);
      }
    }
    const std::chrono::nanoseconds cost(ring::now_ns() - asked_ns);
    const bool changing =
        std::exchange(changes_before, round.driver_changes) != round.driver_changes;
    pause = changing ? kWhileChanging : std::min<std::chrono::nanoseconds>(pause * 2, kWhileSteady);

    hold.lock();
    rounds_.push_back(std::move(round));
    ring::ring_doorbell(header_);
    wanted_.wait_for(hold, stop, std::max(pause, cost * kRestFactor), [&] { return hurry_; });
  }
}

}  // namespace vramtap::collector
