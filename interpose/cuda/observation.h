#pragma once

#include "interpose/cuda/call.h"
#include "interpose/process/recording.h"

namespace vramtap::interpose {

// Does all the work that needs the dynamic loader. A hook that took the loader's lock later could
// deadlock, because the job may then hold a lock of its own.
void prepare_hooks();

// Calls Recording::start(), and prepare_hooks() if that started the recording.
Recording* start_observing();

// Lives for one driver call and the events that it causes. The collector discards footprint samples
// from that time, which would show unpublished memory as overhead. With no recording, it only runs
// the call.
class Observation {
 public:
  enum class Effect : uint8_t {
    kChangesReserved,
    kUsuallyNone,  // a call to a pool that usually has the memory; see changed_reserved()
  };

  explicit Observation(Recording* recording, Effect effect = Effect::kChangesReserved);
  Observation(const Observation&) = delete;
  Observation& operator=(const Observation&) = delete;
  ~Observation();

  // Null if nothing is recorded.
  [[nodiscard]] Recording* recording() const { return recording_; }
  void changed_reserved() { effect_ = Effect::kChangesReserved; }

  // Adds the stack and, for new device memory, the pool that asked for it.
  void describe(Event& event);
  void publish(const Event& event);
  void describe_and_publish(Event event);

  // Publishes `event` after a call that succeeded; after one that failed, the failure.
  void publish_outcome(const Call& call, Event event);

  // Publishes `event` before the call, since another thread may get the same address as soon as it
  // is free. Retracts it if the call fails.
  void release(Call& call, const Event& event);

  [[nodiscard]] uint64_t stream_id(CUstream explicit_stream) const;

 private:
  Recording* recording_;
  Effect effect_;
};

void publish_allocation(Observation& observation, const Call& call, Event event);

// Runs a call that allocates in the current context. describe(succeeded) gives address, size and
// kind of memory; it must not read the call's pointers unless the call succeeded.
template <class Describe>
void observe_allocation(Call& call, Describe describe) {
  Observation observation(start_observing());
  const bool succeeded = call.run();
  if (observation.recording() != nullptr) {
    publish_allocation(observation, call, describe(succeeded));
  }
}

}  // namespace vramtap::interpose
