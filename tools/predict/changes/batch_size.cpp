#include "tools/predict/changes/batch_size.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/attribute/matching/sites.h"
#include "tools/predict/log_recorder.h"
#include "tools/predict/replay.h"
#include "tools/predict/trial.h"

namespace vramtap::tools {
namespace {

Role role_of(const ProcessDevice& device, const ReplayEvent& event) {
  return device.places.at(event.stack).activity.role;
}

bool is_scratch(const ProcessDevice& device, const ReplayEvent& event) {
  return role_of(device, event) == Role::kWorkspace;
}

// A run's allocations in order. Each has a key of the traits that do not depend on the batch size.
struct Sequence {
  std::vector<uint64_t> key_by_event;
  std::vector<size_t> events;
  std::vector<uint64_t> keys;

  Sequence(const ProcessDevice& device, const ReplayLog& log, const SiteNumbers& sites) {
    constexpr size_t kLongest = size_t{1} << 20;
    const std::hash<std::string_view> hash;
    for (const ReplayEvent& event : log.events) {
      uint64_t key = 0;
      if (const auto site = sites.find(event.stack); event.allocates() && site != sites.end()) {
        key = mix(mix(mix(1, site->second), hash(device.places.at(event.stack).origin.op)),
                  static_cast<uint64_t>(event.action) * 2 + (is_scratch(device, event) ? 1 : 0));
        const pb::Shape* shape = device.catalog().shape(event.shape);
        key = shape != nullptr ? mix(key, hash(shape->dtype())) : key;
      }
      key_by_event.push_back(key);
    }
    for (size_t at = 0; at < log.order.size() && events.size() < kLongest; ++at) {
      const ReplayLog::RepeatedRange& range = log.ranges[log.order[at]];
      for (size_t index = range.start; index < range.start + range.length; ++index) {
        if (log.events[index].allocates()) {
          events.push_back(index);
          keys.push_back(key_by_event[index]);
        }
      }
    }
  }
};

// Bytes of the larger run's allocations, workspaces aside.
struct SizeTotals {
  double all = 0;
  double unmatched = 0;
  double gained = 0;
  double lost = 0;
  double weights = 0;
  double other_weights = 0;

  void count(Role role, uint64_t size, std::optional<uint64_t> smaller) {
    const auto bytes = static_cast<double>(size);
    const double change = bytes - static_cast<double>(smaller.value_or(size));
    all += bytes;
    unmatched += smaller ? 0 : bytes;
    (change > 0 ? gained : lost) += std::abs(change);
    weights += role == Role::kModelSetUp ? bytes : 0;
    other_weights += role == Role::kModelSetUp && change != 0 ? bytes : 0;
  }

  void check_same_program(uint64_t smaller, uint64_t larger) const {
    const std::string both = fmt::format("The runs at {} and {}", smaller, larger);
    if (unmatched > all / 5) {
      throw CannotScale(fmt::format(
          "{} are not the same program: {:.0f}% of the bytes allocated at {} have no counterpart. "
          "Change only the batch size; vramtap diff shows what else differs.",
          both, 100 * unmatched / all, larger));
    }
    if (lost > gained / 2) {
      throw CannotScale(both +
                        " seem to be the wrong way round: tensors are smaller at the larger "
                        "size. Check the numbers before each '='.");
    }
    if (other_weights > weights / 2) {
      throw CannotScale(both + " have weights of different sizes. Change only the batch size.");
    }
  }
};

ReplayLog whole_log_of(const SizedRun& sample) {
  ReplayLog log = record_log(sample.device, kMostEventsKept);
  if (!log.is_whole) {
    throw CannotScale(fmt::format(
        "The run at {} is too long to be replayed whole. A few steps are enough.", sample.batch));
  }
  return log;
}

}  // namespace

BatchScaler::BatchScaler(const std::vector<SizedRun>& samples)
    : log_(whole_log_of(samples.back())) {
  const SizedRun& base = samples.back();
  audit(log_, base.device.card().total());
  for (size_t index = 0; index < log_.events.size(); ++index) {
    if (const ReplayEvent& event = log_.events[index]; event.allocates()) {
      curves_.emplace_back(index, SizeCurve{.is_scratch = is_scratch(base.device, event)});
    }
  }
  const auto smaller = std::span(samples).first(samples.size() - 1);
  for (const SizedRun& sample : smaller) {
    learn_from(sample, base);
  }
  for (auto& [index, curve] : curves_) {
    curve.points.push_back({base.batch, log_.events[index].size});
  }
  for (const SizedRun& sample : smaller) {
    check_against(sample);
  }
}

void BatchScaler::learn_from(const SizedRun& sample, const SizedRun& base) {
  const ReplayLog other = whole_log_of(sample);
  AllocatorSettings settings = other.settings;
  settings.prefers_oldest = log_.settings.prefers_oldest;
  if (settings != log_.settings) {
    throw CannotScale(fmt::format(
        "The runs at {} and {} have different allocator settings. Use the same for both.",
        sample.batch, base.batch));
  }
  const std::array sites = match_sites(base.device, sample.device);
  const Sequence ours(base.device, log_, sites[0]);
  const Sequence theirs(sample.device, other, sites[1]);
  std::unordered_map<size_t, uint64_t> by_event;
  // An allocation with no partner, as in a step that the other run lacks, copies a similar one.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> by_likeness;
  for (const auto& [one, partner] : align(ours.keys, theirs.keys)) {
    const uint64_t size = other.events[theirs.events[partner]].size;
    by_event.try_emplace(ours.events[one], size);
    by_likeness.try_emplace({ours.keys[one], log_.events[ours.events[one]].size}, size);
  }
  SizeTotals totals;
  for (auto& [index, curve] : curves_) {
    const ReplayEvent& event = log_.events[index];
    std::optional<uint64_t> size;
    if (const auto found = by_event.find(index); found != by_event.end()) {
      size = found->second;
    } else if (const auto like = by_likeness.find({ours.key_by_event[index], event.size});
               like != by_likeness.end()) {
      size = like->second;
    }
    if (size) {
      curve.points.push_back({sample.batch, *size});
    }
    if (!curve.is_scratch) {
      totals.count(role_of(base.device, event), event.size, size);
    }
  }
  totals.check_same_program(sample.batch, base.batch);
  grows_ |= totals.gained > 0;
}

void BatchScaler::check_against(const SizedRun& sample) {
  const ReplayLog scaled = log_at(sample.batch);
  const auto predicted = static_cast<double>(
      try_cap(scaled, scaled.settings, CapScope::kDevice, kUnlimited).allocated_peak);
  const auto measured = static_cast<double>(sample.device.allocated_peak());
  error_ = std::max(error_, std::abs(predicted - measured) / std::max(measured, 1.0));
  if (error_ > 0.1) {
    throw CannotScale(fmt::format(
        "Scaled down to {}, the larger run misses that run's peak by {:.0f}%. So the runs differ "
        "in how many blocks they hold, not only in their sizes; vramtap diff shows where.",
        sample.batch, 100 * error_));
  }
}

ReplayLog BatchScaler::log_at(uint64_t batch) const {
  ReplayLog log = log_;
  for (const auto& [index, curve] : curves_) {
    log.events[index].size = curve.bytes_at(batch);
  }
  return log;
}

}  // namespace vramtap::tools
