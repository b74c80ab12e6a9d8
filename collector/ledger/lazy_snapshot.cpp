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

std::optional<uint64_t> requested_bytes(const Event& made) {
  if (made.kind == Kind::kAllocate || made.kind == Kind::kHandleCreate) {
    return made.size;
  }
  return made.kind == Kind::kBlockAllocate && made.requested() != 0
             ? std::optional(made.requested())
             : std::nullopt;
}

void write_block(const LiveMemory& block, pb::Block& out) {
  const Event& event = block.event;
  out.set_address(event.address);
  out.set_size(event.size);
  if (const std::optional<uint64_t> requested = requested_bytes(event)) {
    out.set_requested(*requested);
  }
  if (event.stream != kUnknownStream) {
    out.set_stream(event.stream);
  }
  out.set_stack(static_cast<uint32_t>(event.stack));
  out.set_pool(static_cast<uint32_t>(event.pool));
  out.set_shape(event.shape.number());
  out.set_born(event.time);
  out.set_born_phase(block.phase);
  out.set_retainer(block.retainer);
  out.set_nn_module(block.nn_module());
}

void LazySnapshot::move_to(uint64_t serial, uint64_t time, uint64_t allocated, uint64_t reserved,
                           uint64_t tick) {
  tick_ = tick;
  next_uses_.clear();
  serial_ = serial;
  time_ = time;
  allocated_ = allocated;
  reserved_ = reserved;
  freed_blocks_.clear();
  removed_segments_.clear();
  if (!retainers_.empty()) {
    retainers_ = decltype(retainers_)();
  }
}

void LazySnapshot::settle_retainers(std::span<const LiveMemory* const> live, uint64_t began) {
  for (const LiveMemory* block : live) {
    if (began >= time_ && block->retainer != 0 && block->serial <= serial_) {
      retainers_.try_emplace(block->serial, block->retainer);
    }
  }
}

void LazySnapshot::note_block_freed(const LiveMemory& block, const FreeInfo& end) {
  if (block.serial <= serial_) {
    freed_blocks_.emplace_back(block, end);
  }
}

void LazySnapshot::note_use(const LiveMemory& block, uint64_t tick, StackId stack) {
  if (block.serial <= serial_ && block.uses.last.tick <= tick_) {
    next_uses_.push_back({block.serial, block.uses.last.tick, tick, stack});
  }
}

void LazySnapshot::write_uses(const LiveMemory& block, const NextUse* next, const EndOfUse& end,
                              pb::BlockUses& out) const {
  out.set_count(block.uses.count);
  out.set_longest_gap(block.uses.longest_gap);
  out.set_previous(next != nullptr ? next->previous_tick : block.uses.last.tick);
  out.set_next(next != nullptr ? next->tick : 0);
  out.set_stack(static_cast<uint32_t>(next != nullptr ? next->stack : block.uses.stack));
  out.set_born(block.uses.born);
  out.set_end(end.tick);
  if (end.last_possible && end.last_possible->tick <= tick_) {
    out.set_unused_since(end.last_possible->time);
  }
  out.set_met_oom(end.met_oom);
  out.set_is_exposed(end.is_exposed);
}

void LazySnapshot::note_segment_removed(const LiveMemory& segment) {
  if (segment.serial <= serial_) {
    removed_segments_.push_back(segment);
  }
}

void LazySnapshot::write(std::span<const LiveMemory* const> live,
                         std::span<const LiveMemory* const> segments, const UseTracker& uses,
                         pb::Snapshot& out) const {
  out.set_tick(tick_);
  out.set_time(time_);
  out.set_allocated(allocated_);
  out.set_reserved(reserved_);
  std::unordered_map<uint64_t, const NextUse*> next_by_serial;
  for (const NextUse& next : next_uses_) {
    next_by_serial[next.serial] = &next;
  }
  const auto add_block = [&](const LiveMemory& memory, const EndOfUse& end) -> pb::Block& {
    pb::Block& block = *out.add_blocks();
    write_block(memory, block);
    if (const auto settled = retainers_.find(memory.serial); settled != retainers_.end()) {
      block.set_retainer(settled->second);
    }
    if (end.tick != 0) {
      write_uses(memory, next_by_serial[memory.serial], end, *block.mutable_uses());
    }
    return block;
  };
  for (const LiveMemory* memory : live) {
    if (memory->is_allocated() && memory->serial <= serial_) {
      add_block(*memory, uses.end_of(*memory));
    }
  }
  for (const auto& [memory, end] : freed_blocks_) {
    pb::Block& block = add_block(memory, end.use);
    block.set_lived(end.serial - memory.serial);
    block.set_died(end.time);
    block.set_died_phase(end.phase);
    block.set_freed_by(static_cast<uint32_t>(end.stack));
  }
  for (const LiveMemory* segment : segments) {
    if (segment->serial <= serial_) {
      write_segment(segment->event, *out.add_segments());
    }
  }
  for (const LiveMemory& segment : removed_segments_) {
    write_segment(segment.event, *out.add_segments());
  }
  sort_by_address(*out.mutable_blocks());
  sort_by_address(*out.mutable_segments());
}

}  // namespace vramtap::ledger
