#include "tools/load/lifetime_reader.h"

#include <algorithm>

namespace vramtap::tools {
namespace {

Uses uses_of(const ledger::LiveMemory& block, const ledger::Ledger& ledger) {
  if (block.uses.count == 0) {
    return {};
  }
  const ledger::EndOfUse end = ledger.end_of_use(block);
  return {.count = block.uses.count,
          .longest_gap = block.uses.longest_gap,
          .born = block.uses.born,
          .previous = block.uses.last.tick,
          .end = end.tick,
          .stack = static_cast<uint32_t>(block.uses.stack),
          .met_oom = end.met_oom,
          .is_exposed = end.is_exposed,
          .unused_since = end.last_possible ? std::optional(Moment{end.last_possible->time,
                                                                   end.last_possible->serial})
                                            : std::nullopt};
}

Lifetime lifetime_of(const ledger::LiveMemory& block, const ledger::Ledger& ledger) {
  using Source = Lifetime::Source;
  const Event& made = block.event;
  const Source source = made.kind == Kind::kBlockAllocate  ? Source::kPool
                        : made.kind == Kind::kPoolUsed     ? Source::kPoolTotal
                        : made.kind == Kind::kHandleCreate ? Source::kHandle
                        : made.memory == Memory::kDevice   ? Source::kMalloc
                                                           : Source::kMallocAsync;
  return {.id = block.serial,
          .address = made.address,
          .size = made.size,
          .requested = ledger::requested_bytes(made),
          .stream = made.stream != kUnknownStream ? std::optional(made.stream) : std::nullopt,
          .pool = static_cast<uint32_t>(made.pool),
          .shape_id = made.shape.number(),
          .retainer_id = block.retainer,
          .module_id = block.nn_module(),
          .source = source,
          .birth = {made.time, block.serial, block.phase, static_cast<uint32_t>(made.stack)},
          .uses = uses_of(block, ledger)};
}

}  // namespace

LifetimeReader::LifetimeReader(const Catalog& catalog) {
  for (const auto& [id, pool] : catalog.pools()) {
    ledger_.define(pool);
  }
}

LifetimeReader::LifetimeReader(const Trace& trace, const pb::DeviceSummary& device,
                               LifetimeVisitor visitor)
    : LifetimeReader(trace.catalog) {
  device_ = &device;
  visitor_ = std::move(visitor);
  file_.emplace(trace.path);
  ledger_.skip_history();
  ledger_.set_listener(device.ordinal(), *this);
}

const Event* LifetimeReader::peek() {
  while (file_ && next_ == chunk_.size()) {
    next_ = 0;
    if (!file_->next_events(chunk_)) {
      file_.reset();
    }
  }
  return file_ ? &chunk_[next_] : nullptr;
}

const Event& LifetimeReader::play(const Event& event) {
  const uint64_t time = std::max(cause_.time, event.time);
  cause_ = event;
  cause_.time = time;
  cause_.device = ledger_.apply(cause_);
  return cause_;
}

void LifetimeReader::play_all() {
  while (peek() != nullptr) {
    play_next();
  }
  std::vector<const ledger::LiveMemory*> live = ledger_.live_memory(device_->ordinal());
  std::ranges::sort(live, {}, &ledger::LiveMemory::serial);
  for (const ledger::LiveMemory* block : live) {
    if (visitor_.on_survivor && block->is_allocated()) {
      Lifetime life = lifetime_of(*block, ledger_);
      if (life.uses.end < device_->uses().ticks()) {  // the trace was thinned, and uses went on
        life.uses.unused_since.reset();
      }
      visitor_.on_survivor(life);
    }
  }
}

Levels LifetimeReader::levels() const {
  const ledger::DeviceFigures now = ledger_.figures(device_->ordinal());
  Levels levels{now.allocated, now.reserved};
  // Until the first sample of the footprint, the overhead is taken to be what that sample found.
  if (device_->has_footprint() && (now.overhead || now.reserved != 0)) {
    levels.footprint =
        now.reserved - now.spilled + now.overhead.value_or(device_->first_overhead());
  }
  return levels;
}

void LifetimeReader::on_block(const ledger::LiveMemory& block, bool is_born) {
  last_birth_ = is_born ? block.serial : last_birth_;
  if (const auto& visit = is_born ? visitor_.on_birth : visitor_.on_death) {
    Lifetime life = lifetime_of(block, ledger_);
    if (!is_born) {
      life.death = {cause_.time, last_birth_, ledger_.phase(), static_cast<uint32_t>(cause_.stack)};
      life.waits_for_stream = cause_.kind == Kind::kBlockFree && cause_.has(flag::kDeferred);
    }
    visit(life);
  }
}

void LifetimeReader::on_segment(const Event& segment, bool is_gained) {
  if (visitor_.on_segment && !segment.has(flag::kBacking)) {
    pb::Segment message;
    ledger::write_segment(segment, message);
    visitor_.on_segment(message, is_gained);
  }
}

}  // namespace vramtap::tools
