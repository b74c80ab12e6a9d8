#include "collector/ledger/lazy_snapshot.h"

#include <algorithm>

namespace vramtap::ledger {
namespace {

template <class Messages>
void sort_by_address(Messages& messages) {
  std::sort(
      messages.pointer_begin(), messages.pointer_end(), [](const auto* one, const auto* other) {
        return std::pair(one->address(), one->size()) < std::pair(other->address(), other->size());
      });
}

}  // namespace

void write_segment(const Event& event, pb::Segment& out) {
  out.set_address(event.address);
  out.set_size(event.size);
  if (event.stream != kUnknownStream) {
    out.set_stream(event.stream);
  }
  out.set_pool(static_cast<uint32_t>(event.pool));
  out.set_private_pool(event.extra);
  out.set_expandable(event.has(flag::kExpandable));
  out.set_stack(static_cast<uint32_t>(event.stack));
}

void write_block(const Holding& block, pb::Block& out) {
  const Event& event = block.event;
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
  out.set_shape(event.shape.number());
  out.set_born(event.time);
  out.set_born_phase(block.phase);
}

void LazySnapshot::move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved) {
  serial_ = serial;
  time_ = time;
  allocated_ = allocated;
  reserved_ = reserved;
  freed_blocks_.clear();
  removed_segments_.clear();
}

void LazySnapshot::note_block_freed(const Holding& block, const FreeInfo& end) {
  if (block.serial <= serial_) {
    freed_blocks_.emplace_back(block, end);
  }
}

void LazySnapshot::note_segment_removed(const Holding& segment) {
  if (segment.serial <= serial_) {
    removed_segments_.push_back(segment);
  }
}

void LazySnapshot::write(std::span<const Holding* const> holdings,
                         std::span<const Holding* const> segments, pb::Snapshot& out) const {
  out.set_time(time_);
  out.set_allocated(allocated_);
  out.set_reserved(reserved_);
  for (const Holding* holding : holdings) {
    if (holding->is_allocated() && holding->serial <= serial_) {
      write_block(*holding, *out.add_blocks());
    }
  }
  for (const auto& [holding, end] : freed_blocks_) {
    pb::Block& block = *out.add_blocks();
    write_block(holding, block);
    block.set_died(end.time);
    block.set_died_phase(end.phase);
    block.set_freed_by(static_cast<uint32_t>(end.stack));
  }
  for (const Holding* segment : segments) {
    if (segment->serial <= serial_) {
      write_segment(segment->event, *out.add_segments());
    }
  }
  for (const Holding& segment : removed_segments_) {
    write_segment(segment.event, *out.add_segments());
  }
  sort_by_address(*out.mutable_blocks());
  sort_by_address(*out.mutable_segments());
}

}  // namespace vramtap::ledger
