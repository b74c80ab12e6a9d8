#pragma once

#include "interpose/cuda/call.h"
#include "interpose/process/recording.h"

namespace vramtap::interpose {

// Does everything that needs the loader, so that no hook need wait for its lock later, when the job
// may hold a lock of its own.
void prepare_hooks();

// Recording::start(), and the first time prepare_hooks().
Recording* start_observing();

// Spans one driver call and the events that it causes, so that the collector does not mistake
// memory that is on its way for overhead. With no recording, it only runs the call.
class Observation {
 public:
  enum class Effect : uint8_t {
    kChangesReserved,
    kUsuallyNone,  // a call to a pool that has the memory already; see changed_reserved()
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
