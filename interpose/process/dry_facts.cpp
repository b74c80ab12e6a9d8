// How the null device of a dry run adds to the trace. A normal run never calls this.
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"
#include "interpose/stacks/memo.h"
#include "proto/ring/dry_fact.h"

namespace vramtap::interpose {
namespace {

constinit PerProcess<Memo> dry_facts_given;

}  // namespace

// A fact is published once, however often it is given.
extern "C" [[gnu::visibility("default")]] void vramtap_note_dry(const DryFactHead* fact,
                                                                const char* name) {
  const KeepErrno keep;
  Recording* recording = Recording::current();
  Memo* given = recording != nullptr ? dry_facts_given.get() : nullptr;
  if (given == nullptr) {
    return;
  }
  DryFactHead head = *fact;
  if (head.kind == DryFactKind::kGuessedValue || head.kind == DryFactKind::kGuessedSize ||
      head.kind == DryFactKind::kLargestSize) {
    head.stack = capture_stack(*recording);
  }
  const uint64_t key = Hash().add(ring::bytes_of(head)).add(text_bytes(name)).key();
  if (given->find(key) == 0) {
    recording->define(ring::Definition::kDryFact, {ring::bytes_of(head), text_bytes(name)});
    given->remember(key, 1);
  }
}

// A dry run is too quick for the collector's own samples to tell when overhead changed.
extern "C" [[gnu::visibility("default")]] void vramtap_sample_dry(int device, uint64_t footprint) {
  const KeepErrno keep;
  if (Recording* recording = Recording::current()) {
    recording->push(
        {.size = footprint, .kind = Kind::kSample, .device = static_cast<DeviceOrdinal>(device)});
  }
}

}  // namespace vramtap::interpose
