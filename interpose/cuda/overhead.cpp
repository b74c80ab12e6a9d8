#include "interpose/cuda/overhead.h"

#include <algorithm>

#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/exit.h"
#include "interpose/process/per_process.h"

namespace vramtap::interpose {
namespace {

// Reading the free bytes is slow on a busy machine, and some jobs load code all the time. So it
// gets this long, and then one part in so many of the job's time.
constexpr uint64_t kFirstMeasuringNs = 200 * ring::kMillisecond;
constexpr uint64_t kMeasuringOneIn = 2000;
constexpr uint64_t kSmallestJump = uint64_t{1} << 20;

struct MeasuringTime {
  std::atomic<uint64_t> spent_ns;
};
constinit PerProcess<MeasuringTime> measuring_time;

std::optional<CardMemory> read_card(MeasuringTime& time, DeviceOrdinal device) {
  const uint64_t start = ring::now_ns();
  const std::optional<CardMemory> card = card_memory(device);
  time.spent_ns += ring::now_ns() - start;
  return card;
}

}  // namespace

bool run_and_measure(Call& call, OverheadCause cause, uint64_t limit) {
  Recording* recording = Recording::current();
  MeasuringTime* time = recording != nullptr && !is_exiting() ? measuring_time.get() : nullptr;
  const DeviceOrdinal device = time != nullptr ? current_device() : kNoDevice;
  if (device == kNoDevice) {
    return call.run();
  }
  const ring::Header& header = recording->header();
  const uint64_t budget = kFirstMeasuringNs + (ring::now_ns() - header.start_ns) / kMeasuringOneIn;
  if (limit == 0 && time->spent_ns > budget) {
    return call.run();
  }
  Observation observation(recording, Observation::Effect::kUsuallyNone);
  const uint64_t changes = header.driver_changes;
  const std::optional<CardMemory> before = read_card(*time, device);
  const std::optional<uint64_t> most =
      cause == OverheadCause::kStackLimit ? bytes_for_stack_limit(device, limit) : std::nullopt;
  const bool succeeded = call.run();
  const std::optional<CardMemory> after = read_card(*time, device);
  // Another thread's allocation also lowers the free bytes.
  const bool was_alone = header.driver_changes == changes;
  const uint64_t fall = before && after ? before->free - std::min(before->free, after->free) : 0;
  const uint64_t bytes = std::min(fall, most.value_or(fall));
  if (before && after && before->free != after->free) {
    observation.changed_reserved();  // so that the collector samples soon
  }
  if (was_alone && bytes >= kSmallestJump) {
    observation.describe_and_publish({.address = limit,
                                      .size = bytes,
                                      .extra = static_cast<uint64_t>(cause),
                                      .kind = Kind::kOverheadCall,
                                      .device = device});
  }
  return succeeded;
}

}  // namespace vramtap::interpose
