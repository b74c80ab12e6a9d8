// Takes records in the ring's order; keeps the ledger and writes the trace. Methods that write
// throw trace::Error if the file cannot be written.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "collector/dictionary.h"
#include "collector/disk_thread.h"
#include "collector/ledger/claims.h"
#include "collector/ledger/ledger.h"
#include "collector/size_limit.h"

namespace vramtap::collector {

class Recorder {
 public:
  // `disk` is where the writer does its work.
  Recorder(trace::Writer& writer, DiskThread& disk, uint64_t max_bytes);

  Dictionary& dictionary() { return dictionary_; }
  void define(const pb::Pool& pool) { ledger_.define(pool); }

  // Times are microseconds from the start, and do not go back.
  void add(const Event& event) {
    if (event.kind == Kind::kCensus) {
      dictionary_.retainer_finder().end_parts();
    }
    claims_.add(event);
  }

  [[nodiscard]] const ledger::Ledger& ledger() const { return ledger_; }

  // Every event before `time` has been added. Writes whatever is due.
  void advance_to(uint64_t time);

  // The reply to the latest kQuestion. It is ready once the ledger has all events before the
  // question.
  struct PendingReply {
    Event question;
    ring::Reply reply;
  };
  std::optional<PendingReply> take_pending_reply() {
    return std::exchange(pending_reply_, std::nullopt);
  }

  // Writes a summary, so that a reader need not replay the events before it. Returns a ticket.
  uint64_t checkpoint(uint64_t time);
  bool is_on_disk(uint64_t ticket) { return disk_.has_done(ticket); }

  // `lost_events` is the whole count, including losses that no kGap has marked.
  pb::Summary close(uint64_t time, uint64_t lost_events, const pb::End& end);

 private:
  void apply_settled(const Event& event);
  void apply_and_buffer(Event event);
  void flush();
  void write_definitions();
  void write_live(uint64_t time);
  void write_summary(uint64_t time);
  void write_keyframe_if_due();
  void shorten_if_due();
  [[nodiscard]] bool is_full() const { return limit_.is_reached(writer_.size() + summary_bytes_); }
  pb::Summary summarize(uint64_t time) const;

  trace::Writer& writer_;
  DiskThread& disk_;
  SizeLimit limit_;
  Dictionary dictionary_;
  ledger::Ledger ledger_;
  ledger::Claims claims_;
  std::optional<PendingReply> pending_reply_;
  std::vector<Event> unwritten_;
  uint64_t flushed_at_ = 0;
  uint64_t live_due_ = 1'000'000;
  // Of the latest live file.
  uint64_t live_time_ = 0;
  uint64_t live_peak_ = 0;
  uint64_t live_ticket_ = 0;

  uint64_t summary_bytes_ = 0;  // the largest so far
  std::array<uint64_t, 256> footprints_{};
  bool live_is_stale_ = false;
  bool has_live_file_ = false;
  bool drops_definitions_ = false;
  uint64_t marked_lost_ = 0;
  bool failure_unwritten_ = false;

  uint64_t keyframes_ = 0;
  uint64_t keyframe_events_ = 0;  // of the ledger, at the latest keyframe
  uint64_t keyframe_bytes_ = 0;
  uint64_t bytes_since_keyframe_ = 0;
  std::optional<uint64_t> left_out_to_;
};

}  // namespace vramtap::collector
