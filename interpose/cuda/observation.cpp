#include "interpose/cuda/observation.h"

#include "interpose/census/census.h"
#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/entry_points.h"
#include "interpose/cuda/lookup.h"
#include "interpose/cuda/queries.h"
#include "interpose/policy/policy.h"
#include "interpose/pools/adapters.h"
#include "interpose/pools/pytorch.h"
#include "interpose/stacks/capture.h"
#include "interpose/uses/kernels.h"
#include "interpose/uses/watch.h"

namespace vramtap::interpose {
namespace {

bool asks_for_device_memory(const Event& event) {
  const bool asks = event.kind == Kind::kAllocate || event.kind == Kind::kHandleCreate ||
                    event.kind == Kind::kDriverFailure;
  // A failed context creation has no size, and no pool retries it.
  return asks && event.size != 0 && event.takes_device_memory();
}

}  // namespace

void prepare_hooks() {
  find_driver_functions();
  find_queries();
  find_kernel_queries();
  policy::find_functions();
  find_pytorch_functions();
  attach_to_pools();
  prepare_stacks();
  start_censuses();
}

Recording* start_observing() {
  if (Recording* running = Recording::current()) {
    return running;
  }
  Recording* started = Recording::start();
  if (started != nullptr) {
    prepare_hooks();
  }
  return started;
}

Observation::Observation(Recording* recording, Effect effect)
    : recording_(recording), effect_(effect) {
  if (recording_ == nullptr) {
    return;
  }
  recording_->header().driver_calls_in_flight.fetch_add(1);
  if (unknown_form_was_looked_up()) {
    recording_->note(
        "The driver has a newer form of a memory function than this vramtap knows. Memory from it "
        "shows only as overhead; a newer vramtap may see it.");
  }
}

Observation::~Observation() {
  if (recording_ == nullptr) {
    return;
  }
  if (effect_ == Effect::kChangesReserved) {
    recording_->header().driver_changes.fetch_add(1);
  }
  recording_->header().driver_calls_in_flight.fetch_sub(1);
}

void Observation::describe(Event& event) {
  if (event.kind == Kind::kAllocate || event.kind == Kind::kDriverFailure) {
    event.shape = capture_shape(*recording_);
  }
  event.stack = capture_stack(*recording_);
  if (asks_for_device_memory(event)) {
    NativeFrames callers;
    capture_callers(*recording_, callers);
    attribute_to_pool(*recording_, callers, event);
  }
}

void Observation::publish(const Event& event) {
  define_device(*recording_, event.device);
  if (event.kind == Kind::kAllocate || event.kind == Kind::kMap) {
    KnownAddresses::add(event.address, event.size);
  }
  recording_->push(event);
}

void Observation::describe_and_publish(Event event) {
  if (recording_ != nullptr) {
    describe(event);
    publish(event);
  }
}

void Observation::publish_outcome(const Call& call, Event event) {
  event.flags |= policy::take_last_was_spilled() ? flag::kSpilled : 0;
  if (call.result() != CUDA_SUCCESS) {
    event.kind = Kind::kDriverFailure;
    event.address = call.result() == CUDA_ERROR_OUT_OF_MEMORY && recording_ != nullptr
                        ? free_bytes_plus_one(event.device)
                        : 0;
    event.extra = call.result();
  }
  describe_and_publish(event);
}

void Observation::release(Call& call, const Event& event) {
  describe_and_publish(event);
  if (!call.run() && recording_ != nullptr) {
    publish({.kind = Kind::kRetract});
  }
}

uint64_t Observation::stream_id(CUstream explicit_stream) const {
  if (explicit_stream == CU_STREAM_PER_THREAD && recording_ != nullptr) {
    return per_thread_stream(recording_->thread_id());
  }
  return explicit_stream == CU_STREAM_LEGACY ? 0 : reinterpret_cast<uintptr_t>(explicit_stream);
}

void publish_allocation(Observation& observation, const Call& call, Event event) {
  // When memory is short, the driver takes back what its pools have cached.
  refresh_cuda_pools(observation);
  event.kind = Kind::kAllocate;
  event.device = current_device();
  event.extra = current_context();
  observation.publish_outcome(call, event);
}

}  // namespace vramtap::interpose
