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
  file_.emplace(trace.path, trace.file);
  ledger_.keep_history(false);
  ledger_.keep_uses(visitor_.wants_uses);
  if (&device != &pb::DeviceSummary::default_instance()) {
    ledger_.set_listener(device.ordinal(), *this);
  }
}

Excerpt excerpt_of(const Trace& trace, const pb::DeviceSummary& device) {
  // Some steps of a large model.
  constexpr uint64_t kEvents = uint64_t{1} << 18;
  const auto keyframe_by = [&](uint64_t events) {
    const auto found = std::find_if(
        trace.keyframes.rbegin(), trace.keyframes.rend(), [&](const pb::KeyframePlace& one) {
          return one.events() + kEvents <= events || one.time() == trace.summary.left_out_to();
        });
    return found != trace.keyframes.rend() ? &*found : nullptr;
  };
  if (trace.keyframes.empty()) {
    return {};
  }
  const EventRange last{keyframe_by(trace.summary.events())};
  if (last.start == nullptr || last.start->events() <= kEvents) {
    return {EventRange{}};
  }
  Excerpt excerpt = {{nullptr, kEvents}};
  const uint64_t peak_time = device.allocated().peak_time();
  const pb::KeyframePlace* peak = trace.keyframe_before(peak_time);
  if (peak == nullptr) {
    excerpt[0].end = trace.keyframes.front().events();
  } else if (peak < last.start && !trace.lacks_events_at(peak_time)) {
    const auto next = std::ranges::find_if(
        trace.keyframes, [&](const pb::KeyframePlace& one) { return &one > peak; });
    excerpt.push_back({peak, std::min(next->events() + kEvents / 4, last.start->events())});
  }
  excerpt.push_back(last);
  return excerpt;
}

void LifetimeReader::read_only(Excerpt excerpt) {
  ranges_.assign(excerpt.rbegin(), excerpt.rend());
  if (file_ && !ranges_.empty() && ranges_.back().start != nullptr) {
    file_->go_to(*ranges_.back().start);
  }
}

void LifetimeReader::read_on() {
  using Next = trace::Reader::Next;
  next_ = 0;
  chunk_.clear();
  if (!file_) {
    return;
  }
  // A range whose next one starts no later than here just runs on into it.
  while (!ranges_.empty() && ledger_.events() >= ranges_.back().end) {
    ranges_.pop_back();
    if (ranges_.empty()) {
      file_.reset();
      return;
    }
    if (ranges_.back().start->events() > ledger_.events()) {
      file_->go_to(*ranges_.back().start);
    }
  }
  Next found = file_->next(chunk_);
  if (found == Next::kKeyframe && file_->keyframe_head().events() != ledger_.events()) {
    // A true trace has one part left out, and an excerpt makes two more. Each restart is slow.
    constexpr int kMostRestarts = 8;
    restart_ = ++restarts_ <= kMostRestarts ? file_->unpack_keyframe() : std::nullopt;
    found = restart_ ? found : Next::kEnd;
    chunk_ = {{.time = file_->keyframe_head().time(), .kind = Kind::kRestart}};
  }
  if (found == Next::kEnd) {
    chunk_.clear();
    file_.reset();
  }
}

const Event* LifetimeReader::peek() {
  while (file_ && next_ == chunk_.size()) {
    read_on();
  }
  return file_ ? &chunk_[next_] : nullptr;
}

const Event& LifetimeReader::play(const Event& event) {
  const uint64_t time = std::max(cause_.time, event.time);
  cause_ = event;
  cause_.time = time;
  if (event.kind == Kind::kRestart && restart_) {
    ledger_.restart_from(*restart_);
    restart_.reset();
  } else {
    cause_.device = ledger_.apply(cause_);
  }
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
      if (life.uses.end < device_->uses().ticks()) {  // uses went on after the last event here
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
