#include "tools/predict/replay_log.h"

#include <algorithm>

namespace vramtap::tools {

void ReplayLogWriter::add(const ReplayEvent& event) {
  constexpr size_t kShortest = 2048;
  log_.events.push_back(event);
  const uint64_t own =
      mix(mix(mix(mix(static_cast<uint64_t>(event.action), event.size), event.extra), event.slot),
          event.stack);
  hash_ = mix(hash_, own);
  // A rolling hash of the last 16 events decides the cuts, so all repeats are cut alike.
  recent_ = (recent_ << 4) + own;
  // A fingerprint visits every block, so a shorter range would cost more to skip than to play.
  const size_t shortest = std::max(kShortest, log_.slots);
  const size_t length = log_.events.size() - start_;
  if ((length >= shortest && recent_ >> 54 == 0) || length >= 8 * shortest) {
    end_range();
  }
}

void ReplayLogWriter::end_range() {
  const std::span<const ReplayEvent> events = std::span(log_.events).subspan(start_);
  const uint64_t hash = std::exchange(hash_, 0);
  const auto [first, last] = known_.equal_range(hash);
  const auto same = std::find_if(first, last, [&](const auto& entry) {
    return std::ranges::equal(log_.events_of(entry.second), events);
  });
  if (same != last) {
    log_.order.push_back(same->second);
    log_.events.resize(start_);
    return;
  }
  log_.order.push_back(static_cast<uint32_t>(log_.ranges.size()));
  known_.emplace(hash, log_.order.back());
  log_.ranges.push_back({start_, events.size()});
  start_ = log_.events.size();
}

}  // namespace vramtap::tools
