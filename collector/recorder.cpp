#include "collector/recorder.h"

#include <spdlog/spdlog.h>

#include "collector/uses/addresses.h"

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

// Together with the time for which Claims may hold an event, this keeps the file within 250 ms of
// the job.
constexpr uint64_t kFlushInterval = 95'000;
constexpr uint64_t kLiveInterval = 1'000'000;
// Summarising more blocks would take so long that the ring would fill and the job would wait.
constexpr size_t kMostLiveBlocks = 100'000;
constexpr uint64_t kKeyframesPerSummary = 16;
constexpr auto kSymbolGrace = 50ms;
constexpr auto kSymbolLimit = 60s;

}  // namespace

Recorder::Recorder(trace::Writer& writer, DiskThread& disk, uint64_t max_bytes)
    : writer_(writer),
      disk_(disk),
      limit_(max_bytes),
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
  unwritten_.push_back(event);
  if (unwritten_.size() == limit_.events_in_chunk()) {
    flush();
  }
}

void Recorder::advance_to(uint64_t time) {
  claims_.advance_to(time);
  if (failure_unwritten_ || time - flushed_at_ >= kFlushInterval) {
    flush();
    flushed_at_ = time;
  }
  // Asking also brings any error from the disk.
  if (!disk_.has_done(live_ticket_) || !live_is_stale_) {
    return;
  }
  // A leap is news that cannot wait long, and a job makes few.
  const uint64_t peak = ledger_.figures_of_all().allocated_peak;
  const bool has_leapt = peak > live_peak_ + live_peak_ / 20 && time >= live_time_ + kLiveInterval;
  if (ledger_.live_blocks() > kMostLiveBlocks) {
    if (std::exchange(has_live_file_, false)) {
      writer_.remove_live();  // so that readers go by the events
    }
  } else if (time >= live_due_ || has_leapt) {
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
  live_due_ = time + std::clamp<uint64_t>(std::max(200 * cost, 20 * bytes), kLiveInterval,
                                          30 * kLiveInterval);
  live_time_ = time;
  live_peak_ = ledger_.figures_of_all().allocated_peak;
  live_ticket_ = disk_.ticket();
  live_is_stale_ = false;
  has_live_file_ = true;
}

void Recorder::write_summary(uint64_t time) {
  const uint64_t bytes = writer_.write(summarize(time));
  summary_bytes_ = std::max(summary_bytes_, bytes);
  bytes_since_keyframe_ += bytes;
}

uint64_t Recorder::checkpoint(uint64_t time) {
  flush();
  if (!is_full()) {
    write_summary(time);
  }
  write_live(time);
  return live_ticket_;
}

// A job can produce new shapes without end, so they are dropped first, and the names from censuses
// with them.
void Recorder::write_definitions() {
  pb::Definitions definitions = dictionary_.take_unwritten();
  const uint64_t most = limit_.most_for_definitions();
  const bool is_tight = left_out_to_ || is_full();
  if (writer_.definition_bytes() > most / 4 * 3 && is_tight) {
    definitions.clear_shapes();
    definitions.clear_retainers();
    definitions.clear_nn_modules();
  }
  if (definitions.ByteSizeLong() != 0 && writer_.definition_bytes() > most && is_tight) {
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
  failure_unwritten_ = false;
  if (unwritten_.empty()) {
    return;
  }
  bytes_since_keyframe_ += writer_.write(unwritten_);
  limit_.note_events(writer_, unwritten_.back().time);
  unwritten_.clear();
  write_keyframe_if_due();
  shorten_if_due();
}

void Recorder::write_keyframe_if_due() {
  const bool is_far = ledger_.is_far_from_keyframe(keyframe_events_);
  const bool is_large =
      bytes_since_keyframe_ >= std::max(limit_.most_between_keyframes(), keyframe_bytes_);
  if ((!is_far && !is_large) || (ledger_.has_unmapped_blocks() && !is_full())) {
    return;
  }
  keyframe_bytes_ = writer_.write(ledger_.keyframe());
  keyframe_events_ = ledger_.events();
  if (++keyframes_ % kKeyframesPerSummary == 0 && is_far &&
      ledger_.live_blocks() <= kMostLiveBlocks) {
    write_summary(0);
  }
  bytes_since_keyframe_ = 0;
}

void Recorder::shorten_if_due() {
  const std::optional<pb::KeyframePlace> tail =
      is_full() ? limit_.start_of_tail(writer_) : std::nullopt;
  if (tail) {
    spdlog::debug("{} has reached its size limit", writer_.path().string());
    left_out_to_ = tail->time();
    write_summary(0);  // no reader could work it out without the events
    writer_.drop_between(limit_.end_of_head().offset, *tail);
    live_due_ = 0;
  }
}

pb::Summary Recorder::summarize(uint64_t time) const {
  pb::Summary summary = ledger_.summarize(time);
  if (left_out_to_) {
    summary.set_thinned(true);
    summary.set_left_out_from(limit_.end_of_head().time);
    summary.set_left_out_to(*left_out_to_);
  }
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
    if (!is_full()) {
      writer_.write(summary);
    } else {
      writer_.write_live(summary);
    }
    dictionary_.wait_for_symbols(kSymbolLimit);
  }
  write_definitions();
  writer_.close(summary);
  disk_.wait_for(disk_.ticket());
  return summary;
}

}  // namespace vramtap::collector
