// An account tracks one recent peak, however many regions are open. Whenever a region begins or
// ends, each open region takes that peak into its own, and the account's is reset.
#include "collector/ledger/regions.h"

#include <algorithm>

#include "proto/trace/limits.h"

namespace vramtap::ledger {

std::optional<RegionUsageByDevice> Regions::measure(uint64_t number) const {
  const auto found = open_.find(number);
  if (found == open_.end()) {
    return std::nullopt;
  }
  return usage_so_far(found->second);
}

RegionUsageByDevice Regions::usage_so_far(const OpenRegion& region) const {
  RegionUsageByDevice usage_by_device = region.usage_by_device;
  for (const auto& [device, account] : accounts_.by_device) {
    RegionUsage& usage = usage_by_device[device];
    usage.peak = std::max(usage.peak, account.recent_peak());
    usage.end = account.figures().allocated;
  }
  return usage_by_device;
}

void Regions::update_open_regions() {
  for (auto& [number, open] : open_) {
    open.usage_by_device = usage_so_far(open);
  }
  for (auto& [device, account] : accounts_.by_device) {
    account.reset_recent_peak();
  }
}

void Regions::begin(const Event& event) {
  // A job that never ends its regions must not make each new one slower than the last.
  constexpr size_t kMostOpen = 1024;
  if (open_.size() == kMostOpen) {
    ++left_out_;
    return;
  }
  update_open_regions();
  OpenRegion& open = open_[event.address] = {};
  for (const auto& [device, account] : accounts_.by_device) {
    const uint64_t level = account.figures().allocated;
    open.usage_by_device[device] = {level, level, level};
  }
  const auto name = static_cast<uint32_t>(event.extra);
  if (!row_of_name_.contains(name) && rows_.size() == trace::kMaxRegions) {
    ++left_out_;
    return;
  }
  const auto [row, is_new] = row_of_name_.try_emplace(name, rows_.size());
  if (is_new) {
    rows_.emplace_back().set_name(name);
  }
  open.row = row->second;
  rows_[row->second].set_last_start(event.time);
}

void Regions::end(const Event& event) {
  update_open_regions();
  if (const auto ended = open_.extract(event.address); ended && ended.mapped().row) {
    add(ended.mapped().usage_by_device, rows_[*ended.mapped().row]);
  }
}

void Regions::add(const RegionUsageByDevice& usage_by_device, pb::Region& row) {
  row.set_count(row.count() + 1);
  for (const auto& [device, usage] : usage_by_device) {
    auto& all = *row.mutable_devices();
    const auto found = std::ranges::find(all, uint32_t{device}, &pb::Region::OnDevice::device);
    pb::Region::OnDevice& sums = found != all.end() ? *found : *all.Add();
    sums.set_device(device);
    sums.set_peak(std::max(sums.peak(), usage.peak));
    sums.set_added(std::max(sums.added(), usage.peak - usage.start));
    sums.set_retained(
        static_cast<int64_t>(static_cast<uint64_t>(sums.retained()) + usage.end - usage.start));
  }
}

void Regions::write(pb::Summary& out) const {
  out.mutable_regions()->Add(rows_.begin(), rows_.end());
  for (const auto& [number, open] : open_) {
    if (open.row) {
      add(usage_so_far(open), *out.mutable_regions(static_cast<int>(*open.row)));
    }
  }
  out.set_regions_left_out(left_out_);
}

}  // namespace vramtap::ledger
