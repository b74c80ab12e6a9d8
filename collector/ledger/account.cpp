#include "collector/ledger/account.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

// Sizes come from a file, so they may be anything: the arithmetic wraps instead of overflowing.
int64_t signed_bytes(uint64_t size, int64_t sign) {
  return static_cast<int64_t>(size * static_cast<uint64_t>(sign));
}

constexpr size_t kOomsKept = 6;

}  // namespace

template <class Visit>
void DeviceAccount::for_each_snapshot(Visit visit) {
  visit(peak_);
  visit(watched_peak_);
  if (requested_snapshot_) {
    visit(*requested_snapshot_);
  }
  for (OomSnapshot& oom : ooms_) {
    visit(oom.snapshot);
  }
}

void DeviceAccount::add(LiveMemory& memory, uint64_t time) {
  memory.serial = ++last_serial_;
  memory.phase = process_->phase;
  if (memory.event.memory == Memory::kStreamOrdered) {
    ++cuda_pools_in_use_[memory.event.extra].blocks;
  }
  count(memory, 1, time);
  if (memory.is_allocated()) {
    uses_.add(memory);
    ++allocations_;
    bytes_taken_ += memory.event.size;
    if (memory.event.thread == oom_thread_) {
      ++after_oom_.allocations;
      after_oom_.bytes_taken += memory.event.size;
    }
    if (process_->keeps_history) {
      ages_.add(memory, counters(time));
      loops_.add_occurrence({process_->stack, false, allocations_, time, overhead_});
    }
    card_queries_.note_allocation(allocated_.current, time);
    if (memory.event.has(flag::kGuest)) {
      pools_[memory.event.pool].untouched.touch(memory.event);
    }
  } else if (memory.event.memory == Memory::kPinned &&
             memory.event.size > largest_pinned_.event.size) {
    largest_pinned_ = memory;
  }
}

void DeviceAccount::remove(const LiveMemory& memory, uint64_t time) {
  count(memory, -1, time);
  if (!memory.is_allocated()) {
    return;
  }
  if (memory.event.memory == Memory::kStreamOrdered) {
    remove_cuda_pool_block(memory.event.extra, time);
  }
  ++frees_;
  if (process_->keeps_history) {
    loops_.add_occurrence({process_->stack, true, allocations_, time, overhead_});
  }
  note_freed(memory, time);
}

void DeviceAccount::note_freed(const LiveMemory& block, uint64_t time) {
  if (process_->keeps_history) {
    ages_.remove(block, counters(time));
  }
  const FreeInfo end{time, process_->phase, process_->stack, last_serial_, uses_.end_of(block)};
  for_each_snapshot([&](LazySnapshot& snapshot) { snapshot.note_block_freed(block, end); });
  uses_.remove(block);
}

void DeviceAccount::set_watch(Watch watch, std::span<LiveMemory* const> live, uint64_t time) {
  uses_.set_watch(watch, live, time, last_serial_);
  follow_watched_peak(time);
}

void DeviceAccount::add_use(const Event& use) {
  if (LiveMemory* block = uses_.block_at(use.address)) {
    for_each_snapshot(
        [&](LazySnapshot& snapshot) { snapshot.note_use(*block, uses_.tick() + 1, use.stack); });
    uses_.add_use(*block, use);
  }
}

// Where each step keeps a few bytes more, the true peak is in the last one, and there even the
// weights are never used again. So a later rise counts only if it is 1% higher.
void DeviceAccount::follow_watched_peak(uint64_t time) {
  if (uses_.watch() != Watch::kOn) {
    return;
  }
  const uint64_t level = allocated_.current;
  const uint64_t kept = watched_peak_.allocated();
  highest_watched_ = std::max(highest_watched_, level);
  lowest_since_watched_peak_ = std::min(lowest_since_watched_peak_, level);
  const bool is_same_rise = lowest_since_watched_peak_ >= kept - kept / 100;
  if (level > kept + (is_same_rise ? 0 : kept / 100)) {
    move_to_now(watched_peak_, time);
    lowest_since_watched_peak_ = level;
  }
}

void DeviceAccount::suspend(const LiveMemory& block, uint64_t time) {
  count(block, -1, time);
  if (block.is_allocated()) {
    note_freed(block, time);
  }
}

void DeviceAccount::resume(LiveMemory& block, uint64_t time) {
  block.serial = ++last_serial_;
  if (block.is_allocated()) {
    uses_.add(block);
  }
  if (block.is_allocated() && process_->keeps_history) {
    ages_.add(block, counters(time));
  }
  count(block, 1, time);
}

void DeviceAccount::change_unmapped(const Event& block, int64_t sign, uint64_t time) {
  unmapped_.change(signed_bytes(block.size, sign), time);
}

void DeviceAccount::end_census(std::span<const LiveMemory* const> live, const Event& census) {
  if (process_->keeps_history) {
    stack_retainers_.add_census(live, census.time);
  }
  for_each_snapshot(
      [&](LazySnapshot& snapshot) { snapshot.settle_retainers(live, census.began()); });
}

void DeviceAccount::count_contexts(int change) {
  contexts_ += change;
  if (change > 0 && context_stack_ == StackId::kNone) {
    context_stack_ = process_->stack;
  }
}

void DeviceAccount::move_to_now(LazySnapshot& snapshot, uint64_t time) const {
  snapshot.move_to(last_serial_, time, allocated_.current, reserved_.current, uses_.tick());
}

void DeviceAccount::undo_counts(const LiveMemory& left, const LiveMemory& entered) {
  frees_ -= left.is_allocated() ? 1 : 0;
  allocations_ -= left.is_allocated() || entered.is_allocated() ? 1 : 0;
}

void DeviceAccount::count(const LiveMemory& memory, int64_t sign, uint64_t time) {
  const Event& event = memory.event;
  const int64_t bytes = signed_bytes(event.size, sign);
  const bool from_driver = event.kind == Kind::kAllocate || event.kind == Kind::kHandleCreate;
  if (event.memory == Memory::kDevice && from_driver) {
    if (event.has(flag::kSpilled)) {
      spilled_.change(bytes, time);
    }
    backing_[event.pool] += event.has(flag::kBacking) ? bytes : 0;
    change_reserved(bytes, time);
    if (event.pool != PoolId::kNone && traits(event.pool).detail == Detail::kReserved) {
      allocated_in_opaque_pools_ += memory.is_allocated() ? bytes : 0;
      pools_[event.pool].reserved.change(bytes, time);
    }
  }
  if (memory.is_allocated()) {
    change_allocated(event.pool, bytes, time);
    if (listener_ != nullptr) {
      listener_->on_block(memory, sign > 0);
    }
  } else if (event.kind == Kind::kBlockAllocate) {  // a block inside memory that is already counted
    pools_[event.pool].allocated.change(bytes, time);
  } else if (event.memory == Memory::kManaged) {
    managed_.change(bytes, time);
  } else if (event.memory == Memory::kPinned) {
    pinned_.change(bytes, time);
  } else if (event.memory == Memory::kImported) {
    imported_.change(bytes, time);
  }
}

void DeviceAccount::change_allocated(PoolId pool, int64_t bytes, uint64_t time) {
  if (pool != PoolId::kNone) {
    pools_[pool].allocated.change(bytes, time);
    if (const PoolId parent = traits(pool).parent; parent != PoolId::kNone) {
      pools_[parent].allocated.change(bytes, time);
    }
  }
  if (allocated_.change(bytes, time)) {
    move_to_now(peak_, time);
  }
  follow_watched_peak(time);
  recent_peak_ = std::max(recent_peak_, allocated_.current);
  loops_.set_allocated(allocated_.current);
  timeline_.set(allocated_.current, time);
}

void DeviceAccount::change_reserved(int64_t bytes, uint64_t time) {
  reserved_.change(bytes, time);
  if (overhead_ && footprint_.set(reserved_.current - spilled_.current + *overhead_, time)) {
    overhead_owners_.note_footprint_peak(*overhead_);
  }
}

void DeviceAccount::gain_segment(const Event& segment) {
  PoolAccount& pool = pools_[segment.pool];
  pool.reports_pending |= !segment.has(flag::kImpliedSegment | flag::kGuest);
  remove_segments(pool, segment.address, segment.size, segment.time);
  pool.untouched.gain(segment);
  if (!pool.segments.add({segment, ++last_serial_})) {
    return;
  }
  if (pool.reserved.change(signed_bytes(segment.size, 1), segment.time)) {
    move_to_now(reserved_peak_, segment.time);
  }
  if (listener_ != nullptr) {
    listener_->on_segment(segment, true);
  }
}

void DeviceAccount::lose_segments(const Event& range) {
  if (const auto pool = pools_.find(range.pool); pool != pools_.end()) {
    remove_segments(pool->second, range.address, range.size, range.time);
    pool->second.unmapped_segments.cut(range.address, range.size);
  }
}

void DeviceAccount::lose_implied_segments(uint64_t address, uint64_t size, uint64_t time) {
  for (auto& [id, pool] : pools_) {
    remove_segments(pool, address, size, time, {.with = flag::kImpliedSegment});
  }
}

void DeviceAccount::lose_guest_segments(uint64_t address, uint64_t size, uint64_t time) {
  for (auto& [id, pool] : pools_) {
    remove_segments(pool, address, size, time, {.with = flag::kGuest});
  }
}

// Expandable segments are skipped: their pool unmaps them itself, and reports that in its next
// event.
std::vector<Event> DeviceAccount::unmap_segments(uint64_t address, uint64_t size, uint64_t time) {
  std::vector<Event> unmapped;
  for (auto& [id, pool] : pools_) {
    for (const LiveMemory& piece : remove_segments(
             pool, address, size, time, {.without = flag::kExpandable | flag::kImpliedSegment})) {
      pool.unmapped_segments.cut(piece.event.address, piece.event.size);
      pool.unmapped_segments.add(piece);
      unmapped.push_back(piece.event);
    }
  }
  return unmapped;
}

std::vector<Event> DeviceAccount::remap_segments(uint64_t address, uint64_t size, uint64_t time) {
  std::vector<Event> remapped;
  for (auto& [id, pool] : pools_) {
    for (LiveMemory& piece : pool.unmapped_segments.cut(address, size)) {
      piece.event.time = time;
      gain_segment(piece.event);
      remapped.push_back(piece.event);
    }
  }
  return remapped;
}

bool DeviceAccount::has_segment_at(PoolId pool, uint64_t address) const {
  const auto found = pools_.find(pool);
  return found != pools_.end() && found->second.segments.find(address) != nullptr;
}

std::vector<LiveMemory> DeviceAccount::remove_segments(PoolAccount& pool, uint64_t address,
                                                       uint64_t size, uint64_t time,
                                                       Segments::Filter filter) {
  std::vector<LiveMemory> gone = pool.segments.cut(address, size, filter);
  for (const LiveMemory& piece : gone) {
    peak_.note_segment_removed(piece);
    reserved_peak_.note_segment_removed(piece);
    if (requested_snapshot_) {
      requested_snapshot_->note_segment_removed(piece);
    }
    for (OomSnapshot& oom : ooms_) {
      oom.snapshot.note_segment_removed(piece);
    }
    pool.reserved.change(signed_bytes(piece.event.size, -1), time);
    if (listener_ != nullptr) {
      listener_->on_segment(piece.event, false);
    }
  }
  return gone;
}

void DeviceAccount::remove_cuda_pool_block(uint64_t handle, uint64_t time) {
  const auto cuda_pool = cuda_pools_in_use_.find(handle);
  if (cuda_pool == cuda_pools_in_use_.end() || --cuda_pool->second.blocks != 0) {
    return;
  }
  std::vector<Event> due = std::move(cuda_pool->second.deferred_until_empty);
  cuda_pools_in_use_.erase(cuda_pool);
  for (Event& event : due) {
    event.time = time;
    set_pool_reserved(event);
  }
}

void DeviceAccount::set_pool_reserved(const Event& event) {
  if (const auto cuda_pool = cuda_pools_in_use_.find(event.address);
      cuda_pool != cuda_pools_in_use_.end() && event.has(flag::kDeferred)) {
    cuda_pool->second.deferred_until_empty.push_back(event);
    return;
  }
  PoolAccount& pool = pools_[event.pool];
  const auto change = static_cast<int64_t>(event.size - pool.reserved_by_cuda_pool[event.address]);
  pool.reserved_by_cuda_pool[event.address] = event.size;
  if (event.size == 0) {
    pool.reserved_by_cuda_pool.erase(event.address);
  }
  pool.reserved.change(change, event.time);
  // The outer pool already counts the bytes of a pool that is built on it.
  if (traits(event.pool).parent == PoolId::kNone) {
    change_reserved(change, event.time);
  }
}

void DeviceAccount::change_pending(const Event& taken, int64_t sign, uint64_t time) {
  PoolAccount& pool = pools_[taken.pool];
  pool.reports_pending = true;
  if (pool.pending.change(signed_bytes(taken.size, sign), time)) {
    most_pending_.event = taken;
  }
}

void DeviceAccount::take_sample(uint64_t footprint, uint64_t time) {
  const uint64_t on_card = reserved_.current - spilled_.current;
  // Such a sample means that the process is being torn down, or that NVML reported another process.
  if (footprint < on_card || (footprint == 0 && (contexts_ > 0 || !overhead_))) {
    return;
  }
  const bool first = !overhead_;
  overhead_ = footprint - on_card;
  overhead_owners_.add_sample(*overhead_);
  first_overhead_ = first ? *overhead_ : first_overhead_;
  if (first && reserved_.peak > reserved_.current && spilled_.peak == 0) {
    footprint_.set(reserved_.peak + *overhead_, reserved_.peak_time);
  }
  if (footprint_.set(footprint, time) || first) {
    overhead_owners_.note_footprint_peak(*overhead_);
  }
}

DeviceFigures DeviceAccount::figures() const {
  return {allocated_.current, reserved_.current,
          spilled_.current,   allocated_.current - allocated_in_opaque_pools_,
          overhead_,          allocated_.peak,
          allocations_};
}

PoolFigures DeviceAccount::pool_figures(PoolId pool) const {
  const auto account = pools_.find(pool);
  const auto backing = backing_.find(pool);
  return {account != pools_.end() ? account->second.allocated.current : 0,
          backing != backing_.end() ? backing->second : 0};
}

void DeviceAccount::note_failure(pb::Failure& failure, uint32_t thread) {
  failure.set_allocations(allocations_);
  failure.set_bytes_taken(bytes_taken_);
  if (!failure.is_oom()) {
    return;
  }
  oom_thread_ = thread;
  after_oom_ = {};
  if (ooms_.size() == kOomsKept) {
    ooms_.erase(ooms_.begin() + 1);
  }
  OomSnapshot& oom = ooms_.emplace_back();
  move_to_now(oom.snapshot, failure.time());
  oom.figures.set_failure(failure.number());
  if (overhead_) {
    oom.figures.set_overhead(*overhead_);
  }
  write_pools(*oom.figures.mutable_pools());
  if (process_->keeps_history) {
    ages_.write(counters(failure.time()), *oom.figures.mutable_ages());
  }
}

void DeviceAccount::forget_oom(uint64_t failure_number) {
  std::erase_if(ooms_,
                [&](const OomSnapshot& oom) { return oom.figures.failure() == failure_number; });
}

void DeviceAccount::write_pools(google::protobuf::RepeatedPtrField<pb::PoolSummary>& out) const {
  for (const auto& [id, pool] : pools_) {
    pb::PoolSummary& summary = *out.Add();
    summary.set_id(static_cast<uint32_t>(id));
    pool.allocated.write(*summary.mutable_allocated());
    // A pool inside another need not declare any segment.
    const bool holds_only_blocks = pool.inside && pool.reserved.peak == 0;
    (holds_only_blocks ? pool.allocated : pool.reserved).write(*summary.mutable_reserved());
    pool.untouched.write(summary);
    if (pool.inside) {
      summary.set_inside(static_cast<uint32_t>(*pool.inside));
    }
    if (pool.reports_pending) {
      pool.pending.write(*summary.mutable_pending());
    }
  }
}

void DeviceAccount::write(std::span<const LiveMemory* const> live, uint64_t time,
                          pb::DeviceSummary& out) const {
  out.set_allocations(allocations_);
  out.set_frees(frees_);
  out.set_graphs_captured(graphs_captured_);
  allocated_.write(*out.mutable_allocated());
  reserved_.write(*out.mutable_reserved());
  if (overhead_) {
    footprint_.write(*out.mutable_footprint());
  }
  pinned_.write(*out.mutable_pinned());
  managed_.write(*out.mutable_managed());
  imported_.write(*out.mutable_imported());
  spilled_.write(*out.mutable_spilled());
  unmapped_.write(*out.mutable_unmapped());
  card_queries_.write(out);
  out.set_first_overhead(first_overhead_);
  write_pools(*out.mutable_pools());
  out.set_bytes_taken(bytes_taken_);
  out.set_context_stack(static_cast<uint32_t>(context_stack_));
  write_block(largest_pinned_, *out.mutable_largest_pinned());
  write_block(most_pending_, *out.mutable_most_pending());
  loops_.write(out);
  stack_retainers_.write(out);
  overhead_owners_.write(out);
  if (oom_thread_) {
    out.mutable_after_oom()->set_allocations(after_oom_.allocations);
    out.mutable_after_oom()->set_bytes_taken(after_oom_.bytes_taken);
  }
  ages_.write(counters(time), *out.mutable_ages());

  std::vector<const LiveMemory*> segments;
  for (const auto& [id, pool] : pools_) {
    for (const auto& [address, segment] : pool.segments.by_address()) {
      segments.push_back(&segment);
    }
  }
  LazySnapshot now;
  move_to_now(now, time);
  now.write(live, segments, uses_, *out.mutable_at_end());
  peak_.write(live, segments, uses_, *out.mutable_at_peak());
  reserved_peak_.write({}, segments, uses_, *out.mutable_at_reserved_peak());
  if (requested_snapshot_) {
    requested_snapshot_->write(live, segments, uses_, *out.mutable_at_mark());
  }
  for (const OomSnapshot& oom : ooms_) {
    pb::Snapshot& snapshot =
        &oom == &ooms_.back() ? *out.mutable_at_oom() : *out.add_at_earlier_ooms();
    snapshot = oom.figures;
    oom.snapshot.write(live, segments, uses_, snapshot);
  }
  if (uses_.tick() != 0) {
    pb::Uses& uses = *out.mutable_uses();
    uses_.write(live, time, uses);
    uses.set_peak(highest_watched_);
    if (watched_peak_.serial() != peak_.serial()) {
      watched_peak_.write(live, {}, uses_, *uses.mutable_at_peak());
    }
  }
  timeline_.write(time, *out.mutable_timeline());
}

}  // namespace vramtap::ledger
