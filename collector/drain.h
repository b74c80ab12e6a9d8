// The collector's main loop: from the ring and the sampler to the recorder, until the job ends.
#pragma once

#include <optional>

#include "collector/census/schedule.h"
#include "collector/job.h"
#include "collector/limit_responder.h"
#include "collector/recorder.h"
#include "collector/report_printer.h"
#include "collector/sampler.h"
#include "collector/uses/schedule.h"
#include "proto/ring/reader.h"

namespace vramtap::collector {

class Drain {
 public:
  Drain(ring::Header& header, uint64_t slot_count, const Job& job, Recorder& recorder,
        ReportPrinter& report_printer);

  // Returns the closing summary.
  pb::Summary run();

 private:
  uint64_t read(ring::Reader::Unfinished unfinished);
  void read_to_head(ring::Reader::Unfinished unfinished);
  void take_samples();
  void record_footprints(Sampler::Reading& reading);
  void take_exit_sample();
  void send_reply(uint64_t time);
  void explain_oom(uint64_t time);
  void request_census(uint64_t time);
  void steer_watch(uint64_t time);
  std::optional<pb::End> check_for_end();
  uint64_t since_start(uint64_t monotonic_ns);

  ring::Header& header_;
  uint64_t slot_count_;
  uint64_t start_ns_;
  const Job& job_;
  Recorder& recorder_;
  ReportPrinter& report_printer_;
  ring::Reader reader_;
  Sampler sampler_;
  LimitResponder limit_responder_;
  CensusSchedule census_schedule_;
  WatchSchedule watch_schedule_;
  Watch watch_ = Watch::kOn;
  // The latest; not yet checked for overlapping driver calls.
  std::optional<Sampler::Reading> reading_;
  std::optional<uint64_t> exit_seen_ns_;
  bool sampling_ = true;
  uint64_t time_ = 0;
  uint64_t checked_ns_ = 0;
  std::optional<uint64_t> unexplained_since_;  // the time of an OOM that has not been explained yet
  std::optional<uint64_t> last_oom_;
  std::optional<Recorder::PendingReply> pending_reply_;  // not yet sent
  // Tickets of summaries that must be on the disk first.
  std::optional<uint64_t> reply_checkpoint_;
  std::optional<uint64_t> verdict_checkpoint_;
  uint64_t verdict_delay_;
};

}  // namespace vramtap::collector
