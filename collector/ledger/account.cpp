#include "collector/ledger/account.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

// Sizes come from a file, so they may be anything: the arithmetic wraps instead of overflowing.
int64_t signed_bytes(uint64_t size, int64_t sign) {
  return static_cast<int64_t>(size * static_cast<uint64_t>(sign));
}

void write_block(const Event& event, pb::Block& out) {
  out.set_address(event.address);
  out.set_size(event.size);
  if (event.kind == Kind::kBlockTake && event.extra != 0) {
    out.set_requested(event.extra);
  } else if (event.kind == Kind::kAllocate || event.kind == Kind::kHandleCreate) {
    out.set_requested(event.size);
  }
  if (event.stream != kUnknownStream) {
    out.set_stream(event.stream);
  }
  out.set_stack(static_cast<uint32_t>(event.stack));
  out.set_pool(static_cast<uint32_t>(event.pool));
  out.set_born(event.time);
}

void write_segment(const Event& event, pb::Segment& out) {
  out.set_address(event.address);
  out.set_size(event.size);
  if (event.stream != kUnknownStream) {
    out.set_stream(event.stream);
  }
  out.set_pool(static_cast<uint32_t>(event.pool));
  out.set_private_pool(event.extra);
}

void sort_by_address(std::vector<const Holding*>& holdings) {
  std::ranges::sort(holdings, {}, [](const Holding* holding) {
    return std::pair(holding->event.address, holding->serial);
  });
}

}  // namespace

void Account::enter(Holding& holding, uint64_t time) {
  holding.serial = ++last_serial_;
  allocations_ += holding.is_allocated() ? 1 : 0;
  count(holding, 1, time);
}

void Account::leave(const Holding& holding, uint64_t time) {
  if (holding.is_allocated()) {
    ++frees_;
    if (holding.serial <= peak_serial_) {
      blocks_gone_since_peak_.push_back(holding);
    }
  }
  count(holding, -1, time);
}

void Account::uncount(const Holding& left, const Holding& entered) {
  frees_ -= left.is_allocated() ? 1 : 0;
  allocations_ -= left.is_allocated() || entered.is_allocated() ? 1 : 0;
}

void Account::count(const Holding& holding, int64_t sign, uint64_t time) {
  const Event& event = holding.event;
  const int64_t bytes = signed_bytes(event.size, sign);
  const bool from_driver = event.kind == Kind::kAllocate || event.kind == Kind::kHandleCreate;
  if (event.memory == Memory::kDevice && from_driver) {
    change_reserved(bytes, time);
    if (event.pool != PoolId::kNone && traits(event.pool).detail == Detail::kReserved) {
      pools_[event.pool].reserved.change(bytes, time);
    }
  }
  if (holding.is_allocated()) {
    change_allocated(event.pool, bytes, time);
  } else if (event.memory == Memory::kManaged) {
    managed_.change(bytes, time);
  } else if (event.memory == Memory::kPinned) {
    pinned_.change(bytes, time);
  } else if (event.memory == Memory::kImported) {
    imported_.change(bytes, time);
  }
}

void Account::change_allocated(PoolId pool, int64_t bytes, uint64_t time) {
  if (pool != PoolId::kNone) {
    pools_[pool].allocated.change(bytes, time);
    if (const PoolId parent = traits(pool).parent; parent != PoolId::kNone) {
      pools_[parent].allocated.change(bytes, time);
    }
  }
  if (allocated_.change(bytes, time)) {
    peak_serial_ = last_serial_;
    reserved_at_peak_ = reserved_.current;
    blocks_gone_since_peak_.clear();
    segments_gone_since_peak_.clear();
  }
  timeline_.set(allocated_.current, time);
}

void Account::change_reserved(int64_t bytes, uint64_t time) {
  reserved_.change(bytes, time);
  if (overhead_) {
    footprint_.set(reserved_.current + *overhead_, time);
  }
}

void Account::gain_segment(const Event& segment) {
  Pool& pool = pools_[segment.pool];
  pool.tells_pending |= !segment.has(flag::kImpliedSegment);
  remove_segments(pool, segment.address, segment.size, segment.time, 0);
  if (segment.size != 0 &&
      pool.segments.emplace(segment.address, Holding{segment, ++last_serial_}).second) {
    pool.reserved.change(signed_bytes(segment.size, 1), segment.time);
  }
}

void Account::lose_segments(const Event& range) {
  remove_segments(pools_[range.pool], range.address, range.size, range.time, 0);
}

void Account::lose_implied_segments(uint64_t address, uint64_t size, uint64_t time) {
  for (auto& [id, pool] : pools_) {
    remove_segments(pool, address, size, time, flag::kImpliedSegment);
  }
}

// Cuts the range out of the segments that have all of `flags`.
void Account::remove_segments(Pool& pool, uint64_t address, uint64_t size, uint64_t time,
                              uint8_t flags) {
  const uint64_t end = address + size;
  auto next = pool.segments.upper_bound(address);
  next = next != pool.segments.begin() ? std::prev(next) : next;
  while (next != pool.segments.end() && next->first < end) {
    const Holding whole = next->second;
    const uint64_t whole_end = whole.event.address + whole.event.size;
    const uint64_t from = std::max(address, whole.event.address);
    const uint64_t to = std::min(end, whole_end);
    if (from >= to || (whole.event.flags & flags) != flags) {
      ++next;
      continue;
    }
    const auto piece = [&](uint64_t start, uint64_t stop) {
      Holding part = whole;
      part.event.address = start;
      part.event.size = stop - start;
      return part;
    };
    next = pool.segments.erase(next);
    if (whole.event.address < from) {
      pool.segments.emplace(whole.event.address, piece(whole.event.address, from));
    }
    if (to < whole_end) {
      pool.segments.emplace(to, piece(to, whole_end));
    }
    if (whole.serial <= peak_serial_) {
      segments_gone_since_peak_.push_back(piece(from, to));
    }
    pool.reserved.change(signed_bytes(to - from, -1), time);
  }
}

void Account::set_pool_reserved(const Event& event) {
  Pool& pool = pools_[event.pool];
  const auto change = static_cast<int64_t>(event.size - pool.parts[event.address]);
  pool.parts[event.address] = event.size;
  if (event.size == 0) {
    pool.parts.erase(event.address);
  }
  pool.reserved.change(change, event.time);
  // The bytes of a pool inside another are counted by the outer one.
  if (traits(event.pool).parent == PoolId::kNone) {
    change_reserved(change, event.time);
  }
}

void Account::change_pending(PoolId pool, int64_t bytes, uint64_t time) {
  pools_[pool].tells_pending = true;
  pools_[pool].pending.change(bytes, time);
}

void Account::take_sample(uint64_t footprint, uint64_t time) {
  // Either means that the process is being torn down, or that NVML spoke of another process.
  if (footprint < reserved_.current || (footprint == 0 && (contexts_ > 0 || !overhead_))) {
    return;
  }
  const bool first = !overhead_;
  overhead_ = footprint - reserved_.current;
  if (first && reserved_.peak > reserved_.current) {
    footprint_.set(reserved_.peak + *overhead_, reserved_.peak_time);
  }
  footprint_.set(footprint, time);
}

void Account::remember_oom(std::span<const Holding* const> live, uint64_t time) {
  write_snapshot(live, false, time, at_oom_.emplace());
}

void Account::write_snapshot(std::span<const Holding* const> live, bool at_peak, uint64_t time,
                             pb::Snapshot& out) const {
  out.set_time(at_peak ? allocated_.peak_time : time);
  out.set_allocated(at_peak ? allocated_.peak : allocated_.current);
  out.set_reserved(at_peak ? reserved_at_peak_ : reserved_.current);
  const uint64_t newest = at_peak ? peak_serial_ : last_serial_;

  std::vector<const Holding*> blocks;
  std::vector<const Holding*> segments;
  std::ranges::copy_if(live, std::back_inserter(blocks), [&](const Holding* holding) {
    return holding->is_allocated() && holding->serial <= newest;
  });
  for (const auto& [id, pool] : pools_) {
    for (const auto& [address, segment] : pool.segments) {
      if (segment.serial <= newest) {
        segments.push_back(&segment);
      }
    }
  }
  if (at_peak) {
    const auto address_of = [](const Holding& holding) { return &holding; };
    std::ranges::transform(blocks_gone_since_peak_, std::back_inserter(blocks), address_of);
    std::ranges::transform(segments_gone_since_peak_, std::back_inserter(segments), address_of);
  }
  sort_by_address(blocks);
  sort_by_address(segments);
  for (const Holding* block : blocks) {
    write_block(block->event, *out.add_blocks());
  }
  for (const Holding* segment : segments) {
    write_segment(segment->event, *out.add_segments());
  }
}

void Account::write(std::span<const Holding* const> live, uint64_t time,
                    pb::DeviceSummary& out) const {
  out.set_allocations(allocations_);
  out.set_frees(frees_);
  allocated_.write(*out.mutable_allocated());
  reserved_.write(*out.mutable_reserved());
  if (overhead_) {
    footprint_.write(*out.mutable_footprint());
  }
  pinned_.write(*out.mutable_pinned());
  managed_.write(*out.mutable_managed());
  imported_.write(*out.mutable_imported());
  for (const auto& [id, pool] : pools_) {
    pb::PoolSummary& summary = *out.add_pools();
    summary.set_id(static_cast<uint32_t>(id));
    pool.allocated.write(*summary.mutable_allocated());
    pool.reserved.write(*summary.mutable_reserved());
    if (pool.tells_pending) {
      pool.pending.write(*summary.mutable_pending());
    }
  }
  write_snapshot(live, true, time, *out.mutable_at_peak());
  write_snapshot(live, false, time, *out.mutable_at_end());
  if (at_oom_) {
    *out.mutable_at_oom() = *at_oom_;
  }
  timeline_.write(time, *out.mutable_timeline());
}

}  // namespace vramtap::ledger
