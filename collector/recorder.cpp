#include "collector/recorder.h"

#include <spdlog/spdlog.h>

#include "collector/uses/addresses.h"

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

// Together with the time for which Claims may hold an event, this keeps the file within 250 ms of
// the job.
constexpr uint64_t kFlushInterval = 95'000;
// Definitions may use this much even under a smaller size limit, because a trace needs its stacks.
constexpr uint64_t kMinDefinitionBytes = uint64_t{4} << 20;
// Summarising more blocks would take so long that the ring would fill and the job would wait.
constexpr size_t kMostLiveBlocks = 100'000;
constexpr auto kSymbolGrace = 50ms;
constexpr auto kSymbolLimit = 60s;

}  // namespace

Recorder::Recorder(trace::Writer& writer, uint64_t max_bytes)
    : writer_(writer),
      max_bytes_(max_bytes),
      claims_([this](const Event& event) { apply_settled(event); }) {}

void Recorder::apply_settled(const Event& event) {
  if (event.kind == Kind::kArguments) {
    find_uses(event, ledger_, [this](const Event& use) { apply_and_buffer(use); });
    return;
  }
  if (event.kind == Kind::kExposed && !exposes_more(event, ledger_)) {
    return;
  }
  if (event.kind == Kind::kCensus) {
    for (const Event& change : dictionary_.retainer_finder().changes_at(event, ledger_)) {
      apply_and_buffer(change);
    }
  }
  apply_and_buffer(event);
}

void Recorder::apply_and_buffer(Event event) {
  if (event.kind == Kind::kQuestion) {
    pending_reply_ = {event, ledger_.reply_to(event)};
    return;
  }
  event.device = ledger_.apply(event);
  marked_lost_ += event.kind == Kind::kGap ? event.size : 0;
  live_is_stale_ |= event.kind != Kind::kSample ||
                    std::exchange(footprints_[event.device], event.size) != event.size;
  failure_unwritten_ |= event.kind == Kind::kPoolFailure || event.kind == Kind::kDriverFailure ||
                        event.kind == Kind::kPoolCap;
  if (!drops_events_) {
    unwritten_.push_back(event);
  }
  if (unwritten_.size() == trace::kEventsInChunk) {
    flush();
  }
}

void Recorder::advance_to(uint64_t time) {
  claims_.advance_to(time);
  if (failure_unwritten_ || time - flushed_at_ >= kFlushInterval) {
    flush();
    flushed_at_ = time;
  }
  if (live_is_stale_ && time >= live_due_ && ledger_.live_blocks() <= kMostLiveBlocks) {
    write_live(time);
  }
}

// The live file gets at most 0.5% of the time. It also gets at most 50 kB a second, because many
// ranks may share the file system.
void Recorder::write_live(uint64_t time) {
  const auto start = std::chrono::steady_clock::now();
  write_definitions();
  const uint64_t bytes = writer_.write_live(summarize(time));
  const uint64_t cost = (std::chrono::steady_clock::now() - start) / 1us;
  summary_bytes_ = std::max(summary_bytes_, bytes);
  live_due_ = time + std::clamp<uint64_t>(std::max(200 * cost, 20 * bytes), 1'000'000, 30'000'000);
  live_is_stale_ = false;
}

bool Recorder::has_room_for_summary() const {
  return !drops_events_ && writer_.size() + 4 * summary_bytes_ <= max_bytes_ / 4 * 3;
}

void Recorder::checkpoint(uint64_t time) {
  flush();
  write_live(time);
  if (has_room_for_summary()) {
    writer_.write(summarize(time));
  }
}

// A job can produce new shapes without end, so they are dropped first when the file is nearly full,
// and the names from censuses with them.
void Recorder::write_definitions() {
  pb::Definitions definitions = dictionary_.take_unwritten();
  const uint64_t limit = std::max(max_bytes_, kMinDefinitionBytes);
  const auto would_exceed = [&](uint64_t bytes) {
    return writer_.size() + 2 * summary_bytes_ + definitions.ByteSizeLong() > bytes;
  };
  if (would_exceed(limit / 8 * 7)) {
    definitions.clear_shapes();
    definitions.clear_retainers();
    definitions.clear_nn_modules();
  }
  if (definitions.ByteSizeLong() != 0 && drops_events_ && would_exceed(limit / 16 * 15)) {
    definitions.Clear();
    if (!std::exchange(drops_definitions_, true)) {
      definitions.add_notes(
          "Stacks that were first seen after the trace was full have no frames. Raise --max-size.");
    }
  }
  if (definitions.ByteSizeLong() != 0) {
    writer_.write(definitions);
  }
}

void Recorder::flush() {
  write_definitions();
  // A quarter is kept for the stacks that are yet to come, and for the summaries.
  const uint64_t room = max_bytes_ / 4 * 3 - std::min(max_bytes_ / 4 * 3, 3 * summary_bytes_);
  if (!unwritten_.empty() && !writer_.write(unwritten_, room)) {
    spdlog::debug("{} has reached its size limit", writer_.path().string());
    drops_events_ = true;
    writer_.write(summarize(0));
  }
  unwritten_.clear();
  failure_unwritten_ = false;
}

pb::Summary Recorder::summarize(uint64_t time) const {
  pb::Summary summary = ledger_.summarize(time);
  summary.set_thinned(drops_events_);
  return summary;
}

pb::Summary Recorder::close(uint64_t time, uint64_t lost_events, const pb::End& end) {
  claims_.settle_all();
  if (lost_events > marked_lost_) {
    apply_and_buffer({.time = time, .size = lost_events - marked_lost_, .kind = Kind::kGap});
  }
  flush();
  pb::Summary summary = summarize(time);
  *summary.mutable_end() = end;
  if (!dictionary_.wait_for_symbols(kSymbolGrace)) {
    // Write a summary before the long wait: the job stops waiting, and its scheduler may then kill
    // this process.
    write_definitions();
    if (has_room_for_summary()) {
      writer_.write(summary);
    } else {
      writer_.write_live(summary);
    }
    dictionary_.wait_for_symbols(kSymbolLimit);
  }
  write_definitions();
  writer_.close(summary);
  return summary;
}

}  // namespace vramtap::collector
