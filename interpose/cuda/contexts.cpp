// Contexts. The first one starts the recording; the end of one frees the memory that it owned.
#include "interpose/census/census.h"
#include "interpose/cuda/cuda_pools.h"
#include "interpose/cuda/graphs.h"
#include "interpose/cuda/handlers.h"
#include "interpose/cuda/observation.h"
#include "interpose/cuda/queries.h"
#include "interpose/pools/adapters.h"
#include "interpose/process/exit.h"
#include "interpose/process/per_process.h"
#include "interpose/uses/kernels.h"

namespace vramtap::interpose {
namespace {

struct PrimaryContexts {
  std::atomic<CUcontext> handle[kNoDevice + 1];  // kept across a reset, as the driver keeps it
  std::atomic<bool> published[kNoDevice + 1];
};
constinit PerProcess<PrimaryContexts> primaries;

void publish_creation(Observation& observation, const Call& call, const CUcontext* out,
                      CUdevice device) {
  const bool made = call.result() == CUDA_SUCCESS && out != nullptr;
  if (observation.recording() == nullptr || !(made || call.result() == CUDA_ERROR_OUT_OF_MEMORY)) {
    return;
  }
  prepare_hooks();  // again: the driver, or Python, may have been loaded since
  observation.publish_outcome(call, {.extra = made ? reinterpret_cast<uintptr_t>(*out) : 0,
                                     .kind = Kind::kContextCreate,
                                     .device = to_ordinal(device)});
}

void publish_destruction(Observation& observation, CUcontext context) {
  forget_kernels();
  // The runtime destroys its context as the process exits. Counting that would make every job seem
  // to have given everything back.
  if (is_exiting()) {
    return;
  }
  observation.describe_and_publish(
      {.extra = reinterpret_cast<uintptr_t>(context), .kind = Kind::kContextDestroy});
  refresh_cuda_pools(observation);
  refresh_graph_memory(observation);
}

void publish_end_of_primary(Observation& observation, CUdevice device) {
  PrimaryContexts* known = primaries.get();
  if (known != nullptr && known->handle[to_ordinal(device)] != nullptr) {
    known->published[to_ordinal(device)] = false;
    publish_destruction(observation, known->handle[to_ordinal(device)]);
  }
}

}  // namespace

void on_primary_retain(Call& call, CUcontext* out, CUdevice device) {
  Observation observation(start_observing());
  PrimaryContexts* known = primaries.get();
  if (call.run() && out != nullptr && known != nullptr) {
    known->handle[to_ordinal(device)] = *out;
    if (known->published[to_ordinal(device)].exchange(true)) {
      if (observation.recording() != nullptr) {
        attach_to_pools();
        start_censuses();
      }
      return;
    }
  }
  publish_creation(observation, call, out, device);
}

void on_primary_release(Call& call, CUdevice device) {
  Observation observation(Recording::current());
  if (call.run() && observation.recording() != nullptr && !is_exiting() &&
      !primary_context_is_active(device)) {
    publish_end_of_primary(observation, device);
  }
}

void on_primary_reset(Call& call, CUdevice device) {
  Observation observation(Recording::current());
  if (call.run() && observation.recording() != nullptr) {
    publish_end_of_primary(observation, device);
  }
}

void on_context_create(Call& call, CUcontext* out, unsigned /*flags*/, CUdevice device) {
  Observation observation(start_observing());
  call.run();
  publish_creation(observation, call, out, device);
}

void on_context_create(Call& call, CUcontext* out, CUexecAffinityParam* /*affinity*/, int /*count*/,
                       unsigned flags, CUdevice device) {
  on_context_create(call, out, flags, device);
}

void on_context_create(Call& call, CUcontext* out, CUctxCreateParams* /*parameters*/,
                       unsigned flags, CUdevice device) {
  on_context_create(call, out, flags, device);
}

void on_context_destroy(Call& call, CUcontext context) {
  Observation observation(Recording::current());
  if (call.run()) {
    publish_destruction(observation, context);
  }
}

}  // namespace vramtap::interpose
