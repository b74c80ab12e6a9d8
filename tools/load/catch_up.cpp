#include "tools/load/catch_up.h"

#include <algorithm>

#include "collector/ledger/figure.h"
#include "proto/trace/limits.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

// True if `later` has a higher peak.
bool update_figure(const pb::Figure& later, pb::Figure& known) {
  const bool is_higher = later.peak() > known.peak();
  known.set_current(later.current());
  known.set_peak_time(is_higher ? later.peak_time() : known.peak_time());
  known.set_peak(std::max(later.peak(), known.peak()));
  return is_higher;
}

void update_pools(const pb::DeviceSummary& later, pb::DeviceSummary& known) {
  for (const pb::PoolSummary& pool : later.pools()) {
    const auto same = std::ranges::find(*known.mutable_pools(), pool.id(), &pb::PoolSummary::id);
    if (same == known.pools().end()) {
      *known.add_pools() = pool;
      continue;
    }
    update_figure(pool.allocated(), *same->mutable_allocated());
    if (update_figure(pool.reserved(), *same->mutable_reserved())) {
      *known.mutable_at_reserved_peak() = later.at_reserved_peak();
    }
  }
}

void update_timeline(const pb::Timeline& later, uint64_t since, uint64_t end, pb::Timeline& known) {
  ledger::Timeline whole;
  const auto add = [&](const pb::Timeline& part, uint64_t from) {
    for (int index = 0; index < part.allocated_size(); ++index) {
      if ((index + 1) * part.step() > from) {
        whole.set(part.allocated(index), std::min(std::max(index * part.step(), from), end));
      }
    }
  };
  add(known, 0);
  add(later, since);
  whole.write(end, known);
}

void add_ooms(const pb::DeviceSummary& before, const pb::DeviceSummary& later,
              uint64_t known_failures, pb::DeviceSummary& known) {
  if (later.has_at_oom()) {
    *known.mutable_after_oom() = later.after_oom();
  } else if (known.has_after_oom()) {  // from before the keyframe, so its thread is not known
    pb::DeviceCounters& after = *known.mutable_after_oom();
    after.set_allocations(after.allocations() + later.allocations() - before.allocations());
    after.set_bytes_taken(after.bytes_taken() + later.bytes_taken() - before.bytes_taken());
  }
  if (later.at_oom().failure() <= known_failures) {
    return;
  }
  if (known.has_at_oom()) {
    *known.add_at_earlier_ooms() = known.at_oom();
  }
  *known.mutable_at_oom() = without_uses(later.at_oom());
  *known.mutable_at_oom()->mutable_ages() = known.ages();
}

// `before` and `later` are from one ledger, and `before` is of the same instant as `known`.
void update_device(const pb::DeviceSummary& before, const pb::DeviceSummary& later,
                   pb::DeviceSummary& known) {
  known.set_allocations(known.allocations() + later.allocations() - before.allocations());
  known.set_frees(known.frees() + later.frees() - before.frees());
  known.set_bytes_taken(known.bytes_taken() + later.bytes_taken() - before.bytes_taken());
  if (update_figure(later.allocated(), *known.mutable_allocated())) {
    if (known.has_uses() && !known.uses().has_at_peak()) {
      *known.mutable_uses()->mutable_at_peak() = known.at_peak();
    }
    *known.mutable_at_peak() = without_uses(later.at_peak());
  }
  update_figure(later.reserved(), *known.mutable_reserved());
  update_figure(later.pinned(), *known.mutable_pinned());
  update_figure(later.managed(), *known.mutable_managed());
  update_figure(later.imported(), *known.mutable_imported());
  update_figure(later.spilled(), *known.mutable_spilled());
  update_figure(later.unmapped(), *known.mutable_unmapped());
  if (later.has_footprint()) {
    update_figure(later.footprint(), *known.mutable_footprint());
  }
  update_pools(later, known);
  *known.mutable_at_end() = without_uses(later.at_end());
}

void add_failures(const pb::Summary& before, const pb::Summary& later, pb::Summary& known) {
  for (pb::Failure failure : later.failures()) {
    const pb::DeviceSummary& whole = device_in(known, failure.device());
    const pb::DeviceSummary& part = device_in(before, failure.device());
    failure.set_allocations(failure.allocations() + whole.allocations() - part.allocations());
    failure.set_bytes_taken(failure.bytes_taken() + whole.bytes_taken() - part.bytes_taken());
    // One that is known may have been retried since.
    const auto same =
        std::ranges::find(*known.mutable_failures(), failure.number(), &pb::Failure::number);
    if (same != known.failures().end()) {
      *same = failure;
    } else if (failure.number() > known.failure_count()) {
      *known.add_failures() = failure;
    }
  }
}

void add_marks(const pb::Summary& before, const pb::Summary& later, pb::Summary& known) {
  const uint64_t count = later.mark_count() - before.mark_count();
  const auto kept = static_cast<int>(std::min<uint64_t>(count, trace::kMaxMarks / 2));
  known.mutable_marks()->Add(later.marks().end() - std::min(kept, later.marks_size()),
                             later.marks().end());
  known.set_mark_count(known.mark_count() + count);
  if (const int spare = known.marks_size() - trace::kMaxMarks; spare > 0) {
    known.mutable_marks()->DeleteSubrange(trace::kMaxMarks / 2, spare);
  }
}

}  // namespace

void catch_up(Trace& trace) {
  pb::Summary& known = trace.summary;
  LifetimeReader reader(trace, pb::DeviceSummary::default_instance());
  const ledger::Ledger& ledger = reader.ledger();
  const auto start =
      std::find_if(trace.keyframes.rbegin(), trace.keyframes.rend(),
                   [&](const pb::KeyframePlace& one) { return one.events() <= known.events(); });
  reader.read_only({{start != trace.keyframes.rend() ? &*start : nullptr}});
  while (ledger.events() < known.events() && reader.peek() != nullptr) {
    reader.play_next();
  }
  if (reader.peek() == nullptr) {  // the summary is of the live file, and no older than the events
    return;
  }
  const pb::Summary before = ledger.summarize();
  reader.play_all();
  const pb::Summary later = ledger.summarize(known.time());
  add_failures(before, later, known);
  add_marks(before, later, known);
  for (const pb::DeviceSummary& device : later.devices()) {
    const auto same =
        std::ranges::find(*known.mutable_devices(), device.ordinal(), &pb::DeviceSummary::ordinal);
    if (same == known.devices().end()) {
      *known.add_devices() = device;
      continue;
    }
    update_device(device_in(before, device.ordinal()), device, *same);
    update_timeline(device.timeline(), known.time(), later.time(), *same->mutable_timeline());
    add_ooms(device_in(before, device.ordinal()), device, known.failure_count(), *same);
  }
  known.set_lost_events(known.lost_events() + later.lost_events() - before.lost_events());
  known.set_failure_count(later.failure_count());
  known.set_phase(later.phase());
  known.set_events(later.events());
  known.set_time(later.time());
}

}  // namespace vramtap::tools
