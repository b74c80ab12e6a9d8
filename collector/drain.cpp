#include "collector/drain.h"

namespace vramtap::collector {
namespace {

using ring::kMillisecond;
using Unfinished = ring::Reader::Unfinished;

constexpr uint64_t kBatchSlots = 8192;
// Each waking takes a core, and its caches, that the job may want. So the collector sleeps until
// an eighth of the ring is used. A writer that finds the ring full rings the doorbell.
constexpr uint64_t kShortestSleepNs = 2 * kMillisecond;
constexpr uint64_t kLongestSleepNs = 100 * kMillisecond;
constexpr uint64_t kCheckIntervalNs = 90 * kMillisecond;
// This is long enough for the card to be read and for a retry to succeed. These three are in
// microseconds.
constexpr uint64_t kOomSettleTime = 300'000;
// A job that dies of the OOM gets the verdict in its summary, and should not get it twice. PyTorch
// takes over a second to exit, so the first verdict waits longer than that.
constexpr uint64_t kFirstVerdictDelay = 3'000'000;
constexpr uint64_t kLongestVerdictDelay = 10'000'000;

}  // namespace

Drain::Drain(ring::Header& header, uint64_t slot_count, const Job& job, Recorder& recorder,
             ReportPrinter& report_printer)
    : header_(header),
      slot_count_(slot_count),
      start_ns_(header.start_ns),
      job_(job),
      recorder_(recorder),
      report_printer_(report_printer),
      reader_(header, slot_count),
      sampler_(header),
      limit_responder_(header),
      verdict_delay_(kFirstVerdictDelay) {}

// Threads read the clock before they claim a slot, so times in the ring can be out of order. This
// keeps time from going backwards.
uint64_t Drain::since_start(uint64_t monotonic_ns) {
  time_ = std::max(time_, (std::max(monotonic_ns, start_ns_) - start_ns_) / 1000);
  return time_;
}

uint64_t Drain::read(Unfinished unfinished) {
  return reader_.read(
      kBatchSlots, unfinished,
      [&](Event event) {
        event.time = since_start(event.time);
        recorder_.add(event);
        if (event.kind == Kind::kArguments || event.kind == Kind::kUnseenUse) {
          watch_schedule_.count_launches(event.has(flag::kContinues) ? 0 : 1);
          return;
        }
        limit_responder_.add(event);
        if (ledger::is_out_of_memory(event) && !event.has(flag::kAskedByPool)) {
          sampler_.read_cards();
          last_oom_ = event.time;
          unexplained_since_ = unexplained_since_.value_or(event.time);
        }
      },
      [&](ring::Definition type, uint32_t id, std::string_view bytes) {
        const Dictionary::Added added = recorder_.dictionary().add(type, id, bytes);
        if (added.device) {
          sampler_.watch(*added.device);
        }
        if (added.pool) {
          recorder_.define(*added.pool);
          limit_responder_.define(*added.pool);
        }
      });
}

// It stops at the current head, because a thread of an exiting job may keep writing.
void Drain::read_to_head(Unfinished unfinished) {
  const uint64_t head = std::min(header_.head.load(), reader_.position() + slot_count_);
  while (reader_.position() < head && read(unfinished) != 0) {
  }
}

void Drain::take_samples() {
  sampler_.look_for_change();
  for (Sampler::Reading& reading : sampler_.take_readings()) {
    for (const pb::Device& device : reading.identified) {
      recorder_.dictionary().update(device);
    }
    for (pb::Card& card : reading.cards) {
      card.set_time((reading.started_ns - start_ns_) / 1000);
      recorder_.dictionary().add_card(card);
    }
    limit_responder_.respond_if_fresh(reading);
    reading_ = std::move(reading);
  }
  if (sampling_ && reading_) {
    record_footprints(*reading_);
  }
}

void Drain::record_footprints(Sampler::Reading& reading) {
  // `driver_calls_in_flight` must be read before `driver_changes`: see ring::Header.
  if (reader_.position() < reading.ring_head || header_.driver_calls_in_flight != 0) {
    return;
  }
  if (header_.driver_changes == reading.driver_changes) {
    for (const auto& [device, bytes] : reading.footprints) {
      recorder_.add({.time = since_start(reading.started_ns),
                     .size = bytes,
                     .kind = Kind::kSample,
                     .device = device});
    }
  }
  reading.footprints.clear();
}

// An exiting job waits for one last sample. Later samples would show CUDA being torn down.
void Drain::take_exit_sample() {
  if (!sampling_ || header_.job == ring::JobState::kRunning) {
    return;
  }
  if (!exit_seen_ns_) {
    read_to_head(Unfinished::kWait);  // the last device may be defined there
    exit_seen_ns_ = ring::now_ns();
    sampler_.sample_now();
  } else if (reading_ && reading_->started_ns >= *exit_seen_ns_) {
    sampling_ = false;
    ring::store_and_wake(header_.last_sample_taken, 1U);
  }
}

void Drain::send_reply(uint64_t time) {
  if (std::optional<Recorder::PendingReply> newer = recorder_.take_pending_reply()) {
    pending_reply_ = newer;
    reply_checkpoint_.reset();
  }
  if (!pending_reply_) {
    return;
  }
  if (pending_reply_->question.size != 0 && !reply_checkpoint_) {
    const bool is_ready = (!last_oom_ || time >= *last_oom_ + kOomSettleTime) &&
                          recorder_.dictionary().wait_for_symbols({});
    if (!is_ready && time < pending_reply_->question.time + kLongestVerdictDelay) {
      return;
    }
    reply_checkpoint_ = recorder_.checkpoint(time);
  }
  if (reply_checkpoint_ && !recorder_.is_on_disk(*reply_checkpoint_)) {
    return;
  }
  header_.reply = pending_reply_->reply;
  ring::store_and_wake(header_.reply_ticket, static_cast<uint32_t>(pending_reply_->question.extra));
  pending_reply_.reset();
}

void Drain::explain_oom(uint64_t time) {
  if (verdict_checkpoint_ && recorder_.is_on_disk(*verdict_checkpoint_)) {
    verdict_checkpoint_.reset();
    report_printer_.start_verdict();
  }
  if (verdict_checkpoint_ || !unexplained_since_ || time < *unexplained_since_ + verdict_delay_ ||
      header_.job != ring::JobState::kRunning) {
    return;
  }
  const bool overdue = time >= *unexplained_since_ + kLongestVerdictDelay;
  if (report_printer_.wants_verdict() && (overdue || recorder_.dictionary().wait_for_symbols({}))) {
    verdict_checkpoint_ = recorder_.checkpoint(time);
    unexplained_since_.reset();
    // A job that probes all the time must not cost a checkpoint each time.
    verdict_delay_ = std::min(2 * verdict_delay_, kLongestVerdictDelay);
  }
}

void Drain::request_census(uint64_t time) {
  const ledger::Ledger& ledger = recorder_.ledger();
  const ledger::DeviceFigures all = ledger.figures_of_all();
  if (const uint32_t request =
          census_schedule_.next_request({time, all.in_use, all.allocations}, ledger.censuses())) {
    ring::request_census(header_, request);
  }
}

// The job publishes the start and the end of a stretch itself, at its next launch.
void Drain::steer_watch(uint64_t time) {
  const Watch watch =
      watch_schedule_.next(time, recorder_.ledger().figures_of_all().allocated_peak);
  const Watch before = std::exchange(watch_, watch);
  if (before == watch) {
    return;
  }
  header_.wants_uses = watch != Watch::kOff ? 1 : 0;
  if (before != Watch::kOff && watch != Watch::kOff) {
    recorder_.add({.time = time_, .size = static_cast<uint64_t>(watch), .kind = Kind::kWatch});
  }
}

std::optional<pb::End> Drain::check_for_end() {
  std::optional<pb::End> end;
  if (const uint64_t now = ring::now_ns(); now - checked_ns_ >= kCheckIntervalNs) {
    checked_ns_ = now;
    end = job_.check_for_end();
  }
  if (header_.job == ring::JobState::kExited) {
    end.emplace();
    end->set_how(pb::End::EXIT);
    end->set_code(header_.exit_code);
  }
  return end;
}

pb::Summary Drain::run() {
  uint64_t sleep_ns = kShortestSleepNs;
  uint64_t slept_at = 0;  // a position in the ring
  std::optional<pb::End> end;
  while (!(end = check_for_end())) {
    const uint32_t doorbell = header_.doorbell;
    const uint64_t before_read = ring::now_ns();
    const uint64_t count = read(Unfinished::kWait);
    take_samples();
    if (limit_responder_.take_request([&] { read_to_head(Unfinished::kWait); })) {
      sampler_.sample_now();
    }
    take_exit_sample();
    const bool caught_up = count < kBatchSlots;
    // This does not advance `time_`, because an event with an earlier time may still be
    // unpublished.
    const uint64_t time = caught_up ? std::max(time_, (before_read - start_ns_) / 1000) : time_;
    recorder_.advance_to(time);
    send_reply(time);
    explain_oom(time);
    request_census(time);
    steer_watch(time);
    if (caught_up && header_.job != ring::JobState::kExited) {
      const uint64_t slots = reader_.position() - std::exchange(slept_at, reader_.position());
      sleep_ns = pending_reply_ || verdict_checkpoint_
                     ? kShortestSleepNs
                     : std::clamp(std::min(2 * sleep_ns, sleep_ns * slot_count_ / 8 / (slots + 1)),
                                  kShortestSleepNs, kLongestSleepNs);
      ring::wait_while(header_.doorbell, doorbell, sleep_ns);
    }
  }
  sampling_ = false;
  read_to_head(Unfinished::kStepOver);
  take_samples();
  return recorder_.close(since_start(ring::now_ns()), header_.lost + reader_.damaged(), *end);
}

}  // namespace vramtap::collector
