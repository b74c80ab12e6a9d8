#include "collector/sampler.h"

#include <spdlog/spdlog.h>

#include <map>
#include <utility>

#include "collector/card/holders.h"
#include "collector/card/nvml.h"
#include "proto/ring/host_room.h"

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

// Overhead grows as kernels are first used, which is mostly while the job is also allocating.
constexpr auto kIntervalWhileChanging = 20ms;
constexpr auto kIntervalWhileSteady = 500ms;
// However slow NVML is on this machine, the pause after a reading is at least this many times as
// long.
constexpr int kPauseToCostRatio = 20;

std::optional<card::Nvml> open_nvml() {
  try {
    return card::Nvml();
  } catch (const std::runtime_error& error) {
    spdlog::debug("no NVML: {}", error.what());
    return std::nullopt;
  }
}

struct SampledDevice {
  card::Nvml::Handle handle;
  std::optional<std::string> others;  // as last recorded
};
using SampledDevices = std::map<DeviceOrdinal, SampledDevice>;

// Returns nothing if the other processes have not changed since the last call.
std::optional<pb::Card> read_other_processes(const card::Nvml& nvml, SampledDevice& device,
                                             int pid) {
  pb::Card card = nvml.read_card(device.handle);
  pb::Card others;
  others.set_lists_job(nvml.footprint(device.handle, pid).value_or(0) != 0);
  for (pb::Holder& holder : *card.mutable_holders()) {
    if (holder.pid() != static_cast<uint32_t>(pid)) {
      card::identify(holder);
      *others.add_holders() = holder;
    }
  }
  if (const std::string now = others.SerializeAsString();
      std::exchange(device.others, now) == now) {
    return std::nullopt;
  }
  others.set_total(card.total());
  others.set_free(card.free());
  others.set_host_room(host_room());
  return others;
}

void add_devices(const card::Nvml& nvml, std::vector<pb::Device>& added, SampledDevices& devices,
                 Sampler::Reading& reading) {
  for (pb::Device& device : added) {
    if (const auto handle = nvml.find_device(device.uuid())) {
      devices.try_emplace(device.ordinal(), SampledDevice{handle});
      if (const pb::Device described = nvml.describe(handle); described.has_index()) {
        device.set_index(described.index());
        reading.identified.push_back(std::move(device));
      }
    }
  }
}

void add_changed_cards(const card::Nvml& nvml, SampledDevices& devices, int pid,
                       Sampler::Reading& reading) {
  for (auto& [ordinal, device] : devices) {
    if (auto card = read_other_processes(nvml, device, pid)) {
      card->set_device(ordinal);
      reading.cards.push_back(std::move(*card));
    }
  }
}

void add_footprints(const card::Nvml& nvml, const SampledDevices& devices, int pid,
                    Sampler::Reading& reading) {
  for (const auto& [ordinal, device] : devices) {
    if (const auto bytes = nvml.footprint(device.handle, pid)) {
      reading.footprints.emplace_back(ordinal, *bytes);
    }
  }
}

}  // namespace

void Sampler::read_cards() {
  const std::lock_guard hold(mutex_);
  cards_wanted_ = true;
  sample_requested_ = true;
  wanted_.notify_one();
}

void Sampler::watch(const pb::Device& device) {
  {
    const std::lock_guard hold(mutex_);
    new_devices_.push_back(device);
  }
  read_cards();
}

void Sampler::sample_now() {
  const std::lock_guard hold(mutex_);
  sample_requested_ = true;
  wanted_.notify_one();
}

void Sampler::look_for_change() {
  const std::lock_guard hold(mutex_);
  if (steady_at_ && *steady_at_ != header_.driver_changes) {
    steady_at_.reset();
    sample_requested_ = true;
    wanted_.notify_one();
  }
}

std::vector<Sampler::Reading> Sampler::take_readings() {
  const std::lock_guard hold(mutex_);
  return std::exchange(readings_, {});
}

void Sampler::work(const std::stop_token& stop) {
  const std::optional<card::Nvml> nvml = open_nvml();
  SampledDevices devices;
  std::chrono::nanoseconds pause = kIntervalWhileChanging;
  uint64_t changes_before = 0;
  std::unique_lock hold(mutex_);
  while (!stop.stop_requested()) {
    sample_requested_ = false;
    Reading reading{.started_ns = ring::now_ns()};
    std::vector<pb::Device> added = std::exchange(new_devices_, {});
    const bool with_cards = std::exchange(cards_wanted_, false);
    hold.unlock();

    if (nvml) {
      add_devices(*nvml, added, devices, reading);
      if (with_cards) {
        add_changed_cards(*nvml, devices, pid_, reading);
      }
    }
    const uint64_t asked_ns = ring::now_ns();
    reading.driver_changes = header_.driver_changes;
    reading.ring_head = header_.head;
    if (nvml) {
      add_footprints(*nvml, devices, pid_, reading);
    }
    const std::chrono::nanoseconds cost(ring::now_ns() - asked_ns);
    const bool changing =
        std::exchange(changes_before, reading.driver_changes) != reading.driver_changes;
    pause = changing ? kIntervalWhileChanging
                     : std::min<std::chrono::nanoseconds>(pause * 2, kIntervalWhileSteady);

    hold.lock();
    steady_at_ = pause > 4 * kIntervalWhileChanging ? std::optional(changes_before) : std::nullopt;
    readings_.push_back(std::move(reading));
    ring::ring_doorbell(header_);
    wanted_.wait_for(hold, stop, std::max(pause, cost * kPauseToCostRatio),
                     [&] { return sample_requested_; });
  }
}

}  // namespace vramtap::collector
