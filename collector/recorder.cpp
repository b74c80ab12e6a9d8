#include "collector/recorder.h"

#include <spdlog/spdlog.h>

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

// With the time that an event may be held back, this keeps the file within 250 ms of the job.
constexpr uint64_t kFlushInterval = 120'000;
constexpr size_t kEventsInChunk = size_t{1} << 16;
constexpr uint64_t kShortestCheckpointInterval = 5'000'000;
constexpr auto kSymbolGrace = 50ms;
constexpr auto kSymbolLimit = 60s;

}  // namespace

Recorder::Recorder(trace::Writer& writer, uint64_t max_bytes)
    : writer_(writer),
      max_bytes_(max_bytes),
      claims_([this](const Event& event) { book(event); }) {}

void Recorder::book(Event event) {
  event.device = ledger_.apply(event);
  marked_lost_ += event.kind == Kind::kGap ? event.size : 0;
  failure_unwritten_ |= event.kind == Kind::kPoolFailure || event.kind == Kind::kDriverFailure;
  if (!thinned_) {
    unwritten_.push_back(event);
  }
  if (unwritten_.size() == kEventsInChunk) {
    flush();
  }
}

void Recorder::advance_to(uint64_t time) {
  claims_.advance_to(time);
  if (failure_unwritten_ || time - flushed_at_ >= kFlushInterval) {
    flush();
    flushed_at_ = time;
  }
  // Without events, a reader has only these if the collector is killed. They come ever more rarely,
  // so that their number grows with the logarithm of the run's length.
  if (thinned_ && time - checkpoint_at_ >= std::max(kShortestCheckpointInterval, time / 8)) {
    checkpoint(time);
  }
}

void Recorder::checkpoint(uint64_t time) {
  flush();
  writer_.write(summarize(time));
  checkpoint_at_ = time;
}

void Recorder::flush() {
  if (const pb::Definitions definitions = dictionary_.take_unwritten();
      definitions.ByteSizeLong() != 0) {
    writer_.write(definitions);
  }
  if (!unwritten_.empty()) {
    writer_.write(unwritten_);
    unwritten_.clear();
  }
  failure_unwritten_ = false;
  if (!thinned_ && writer_.size() >= max_bytes_) {
    spdlog::debug("{} has reached its size limit", writer_.path().string());
    thinned_ = true;
    writer_.write(summarize(0));
  }
}

pb::Summary Recorder::summarize(uint64_t time) const {
  pb::Summary summary = ledger_.summarize(time);
  summary.set_thinned(thinned_);
  return summary;
}

pb::Summary Recorder::close(uint64_t time, uint64_t lost_events, const pb::End& end) {
  claims_.settle_all();
  if (lost_events > marked_lost_) {
    book({.time = time, .size = lost_events - marked_lost_, .kind = Kind::kGap});
  }
  pb::Summary summary = summarize(time);
  *summary.mutable_end() = end;
  if (!dictionary_.wait_for_symbols(kSymbolGrace)) {
    flush();
    writer_.write(summary);  // the job stops waiting, and its scheduler may then kill this process
    dictionary_.wait_for_symbols(kSymbolLimit);
  }
  flush();
  summary.set_thinned(thinned_);
  writer_.close(summary);
  return summary;
}

}  // namespace vramtap::collector
