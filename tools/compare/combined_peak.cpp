#include <algorithm>
#include <deque>
#include <queue>

#include "tools/compare/overview.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

using Amounts = std::array<uint64_t, 3>;  // allocated, reserved, footprint

// One process's figures on one device, event by event. It reads ahead, so that a short trace is
// closed at once: a reader takes megabytes and a descriptor, and many processes may share a card.
class Cursor {
 public:
  explicit Cursor(const DeviceReport& device)
      : trace_(device.trace),
        reader_(std::make_unique<LifetimeReader>(device.trace, device.figures)) {}

  // Of the next change, from the start of the process. The last change is its end, which gives
  // everything back.
  std::optional<uint64_t> next_time() {
    if (changes_.empty()) {
      read_ahead();
    }
    return changes_.empty() ? std::nullopt : std::optional(changes_.front().first);
  }

  // Returns what the change adds. A fall wraps around.
  Amounts advance() {
    const Amounts now = changes_.front().second;
    changes_.pop_front();
    const Amounts before = std::exchange(amounts_, now);
    return {now[0] - before[0], now[1] - before[1], now[2] - before[2]};
  }

 private:
  void read_ahead() {
    constexpr size_t kMostAhead = 16384;
    while (reader_ && changes_.size() < kMostAhead) {
      if (const Event* event = reader_->peek()) {
        const uint64_t time = event->time;
        reader_->play_next();
        const Levels now = reader_->levels();
        changes_.push_back({time, {now.allocated, now.reserved, now.footprint.value_or(0)}});
      } else {
        reader_.reset();
        if (trace_.is_closed()) {
          changes_.push_back({trace_.summary.time(), {}});
        }
      }
    }
  }

  const Trace& trace_;
  std::unique_ptr<LifetimeReader> reader_;
  std::deque<std::pair<uint64_t, Amounts>> changes_;  // a time, and the figures from then on
  Amounts amounts_{};
};

Amounts peaks_in_time(const Devices& devices) {
  // The monotonic clock is preferred, since the wall clock can be set between two starts. But it
  // holds only within one boot.
  const auto boot = [](const DeviceReport* device) {
    return device->process().start_unix_us() - device->process().start_monotonic_us();
  };
  const bool is_monotonic = std::ranges::all_of(devices, [&](const DeviceReport* device) {
    constexpr uint64_t kMinute = 60'000'000;
    return device->process().start_monotonic_us() != 0 &&
           boot(device) - boot(devices.front()) + kMinute < 2 * kMinute;
  });
  const auto start_of = [&](const DeviceReport* device) {
    return is_monotonic ? device->process().start_monotonic_us()
                        : device->process().start_unix_us();
  };

  // Each is opened when its process starts and closed when it ends: a sweep may have thousands.
  std::vector<std::unique_ptr<Cursor>> cursors(devices.size());
  using NextChange = std::pair<uint64_t, size_t>;
  std::priority_queue<NextChange, std::vector<NextChange>, std::greater<>> queue;
  for (size_t index = 0; index < devices.size(); ++index) {
    queue.emplace(start_of(devices[index]), index);
  }
  Amounts sums{};
  Amounts peaks{};
  while (!queue.empty()) {
    const size_t index = queue.top().second;
    queue.pop();
    std::unique_ptr<Cursor>& cursor = cursors[index];
    cursor = cursor ? std::move(cursor) : std::make_unique<Cursor>(*devices[index]);
    const uint64_t start = start_of(devices[index]);
    std::optional<uint64_t> time;
    while ((time = cursor->next_time()) && (queue.empty() || start + *time <= queue.top().first)) {
      const Amounts change = cursor->advance();
      for (size_t figure = 0; figure < sums.size(); ++figure) {
        peaks[figure] = std::max(peaks[figure], sums[figure] += change[figure]);
      }
    }
    if (time) {
      queue.emplace(start + *time, index);
    } else {
      cursor.reset();
    }
  }
  return peaks;
}

}  // namespace

CombinedPeak combined_peak_of(const Devices& devices, bool reads_events) {
  const bool is_exact =
      devices.size() == 1 ||
      (reads_events && std::ranges::none_of(devices, [](const DeviceReport* device) {
         return device->trace.summary.thinned();
       }));
  Amounts peaks{};
  if (is_exact && devices.size() > 1) {
    peaks = peaks_in_time(devices);
  } else {
    for (const DeviceReport* device : devices) {
      peaks[0] += device->allocated_peak();
      peaks[1] += device->figures.reserved().peak();
      peaks[2] += device->figures.footprint().peak();
    }
  }
  const bool has_footprint = std::ranges::all_of(
      devices, [](const DeviceReport* device) { return device->figures.has_footprint(); });
  return {peaks[0], peaks[1], has_footprint ? std::optional(peaks[2]) : std::nullopt, is_exact};
}

}  // namespace vramtap::tools
