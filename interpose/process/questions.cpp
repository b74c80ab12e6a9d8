// What Python's vramtap package calls. The figures come from the collector's ledger.
#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"
#include "proto/ring/size.h"

namespace vramtap::interpose {
namespace {

enum QuestionFlag : uint8_t { kEndsRegion = 1, kOnAnyDevice = 2, kMakesTraceReadable = 4 };

struct QuestionState {
  SpinLock lock;  // the ring's header has room for only one reply
  uint32_t ticket;
  bool went_unanswered;
  uint64_t progress_at_last_question;
  std::atomic<uint64_t> regions;
};
constinit PerProcess<QuestionState> question_state;

// A number that changes while the collector works. Unlike the heartbeat, which has its own thread,
// it stands still during a hung write.
uint64_t progress_of(const ring::Header& header) { return header.tail + header.reply_ticket; }

// A collector that has left a question unanswered is not waited for again until it makes progress.
bool wait_for_reply(ring::Header& header, const QuestionState& state) {
  constexpr uint64_t kSilence = 1000 * ring::kMillisecond;
  ring::ring_doorbell(header);
  if (state.went_unanswered && progress_of(header) == state.progress_at_last_question) {
    return false;
  }
  uint64_t heartbeat = header.heartbeat;
  uint64_t heard = ring::now_ns();
  const uint64_t deadline = heard + 30 * kSilence;
  for (uint32_t reply_ticket = 0; (reply_ticket = header.reply_ticket) != state.ticket;) {
    const uint64_t now = ring::now_ns();
    if (const uint64_t beat = header.heartbeat; std::exchange(heartbeat, beat) != beat) {
      heard = now;
    }
    if (header.collector != ring::CollectorState::kRunning || now - heard >= kSilence ||
        now > deadline) {
      return false;
    }
    ring::wait_while(header.reply_ticket, reply_ticket, 20 * ring::kMillisecond);
  }
  return true;
}

}  // namespace

// Returns the region's number, or 0 if nothing is recorded. The number includes the pid, so a
// forked child never matches one of its parent's regions.
extern "C" [[gnu::visibility("default")]] uint64_t vramtap_begin_region(const char* name) {
  const KeepErrno keep;
  Recording* recording = start_observing();
  QuestionState* state = question_state.get();
  if (recording == nullptr || state == nullptr) {
    return 0;
  }
  const uint64_t number = static_cast<uint64_t>(recording->pid()) << 40 | ++state->regions;
  recording->push(
      {.address = number,
       .extra = capture_mark_name(*recording, {name, strnlen(name, ring::kMaxNameBytes)}),
       .stack = capture_stack(*recording),
       .kind = Kind::kRegionBegin});
  return number;
}

// Returns the path of the trace, or null if there is no reply.
extern "C" [[gnu::visibility("default")]] const char* vramtap_ask(uint64_t region, unsigned flags,
                                                                  void* reply, size_t reply_bytes) {
  const KeepErrno keep;
  Recording* recording = start_observing();
  QuestionState* state = question_state.get();
  if (recording == nullptr || state == nullptr) {
    return nullptr;
  }
  const DeviceOrdinal device = (flags & kOnAnyDevice) != 0 ? kNoDevice : current_device();
  const std::lock_guard hold(state->lock);
  recording->push({.address = region,
                   .size = (flags & kMakesTraceReadable) != 0 ? 1U : 0U,
                   .extra = ++state->ticket,
                   .kind = Kind::kQuestion,
                   .device = device});
  if ((flags & kEndsRegion) != 0) {
    recording->push({.address = region, .kind = Kind::kRegionEnd});
  }
  ring::Header& header = recording->header();
  state->went_unanswered = !wait_for_reply(header, *state);
  state->progress_at_last_question = progress_of(header);
  std::memcpy(reply, &header.reply, std::min(reply_bytes, sizeof header.reply));
  return state->went_unanswered ? nullptr : header.trace_path;
}

// Returns null on success, or else why the text is not a size.
extern "C" [[gnu::visibility("default")]] const char* vramtap_read_size(const char* text,
                                                                        uint64_t* bytes) {
  const ParsedSize size = read_size(text);
  *bytes = size.bytes;
  return size.error;
}

}  // namespace vramtap::interpose
