#include "interpose/null_device/driver/contexts.h"

#include "interpose/null_device/driver/state.h"
#include "interpose/null_device/driver/streams.h"

namespace null_device {
namespace {

// No destructor, so that the driver still works from other thread-local destructors.
struct ContextStack {
  std::array<CUcontext, 64> entries;
  size_t depth;
};
thread_local ContextStack stack;

bool activate(Context& context) {
  if (!context.active && context.overhead.resize(settings().context_overhead)) {
    context.active = true;
    ++state().usage_table->own(context.device).contexts;
  }
  return context.active;
}

// Memory from cuMemCreate, pools and graphs belongs to no context, and stays.
void deactivate(CUcontext handle) {
  State& all = state();
  const auto context = all.contexts.find(handle);
  if (!context || !context->active) {
    return;
  }
  const auto owned = [handle](const auto& object) { return object.context == handle; };
  std::erase_if(all.allocations, [&](const auto& entry) { return owned(entry.second); });
  std::erase_if(all.default_streams, [&](const auto& entry) { return owned(entry.second); });
  all.streams.erase_if(owned);
  all.events.erase_if(owned);
  all.arrays.erase_if(owned);
  all.mipmapped_arrays.erase_if(owned);
  all.external_memory.erase_if(owned);
  context->overhead.set(0);
  context->active = false;
  --all.usage_table->own(context->device).contexts;
}

}  // namespace

CUcontext current_context() { return stack.depth > 0 ? stack.entries[stack.depth - 1] : nullptr; }

CUresult check_context(CUcontext handle) {
  if (handle == nullptr) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  const auto context = state().contexts.find(handle);
  return context && context->active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

int current_device() { return state().contexts.find(current_context())->device; }

void adopt_contexts() {
  state().contexts.for_each([](Context& context) {
    if (context.active) {
      context.overhead.set(settings().context_overhead);
      ++state().usage_table->own(context.device).contexts;
    }
  });
}

CUresult primary_retain(CUcontext* out, CUdevice device) {
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  Device& owner = state().devices[device];
  if (owner.primary == nullptr) {
    owner.primary = state().contexts.add(Context{device, Charge(device)});
  }
  if (!activate(*state().contexts.find(owner.primary))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  ++owner.retains;
  return write_result(out, owner.primary);
}

CUresult primary_release(CUdevice device) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  Device& owner = state().devices[device];
  if (owner.retains == 0) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (--owner.retains == 0) {
    deactivate(owner.primary);
  }
  return CUDA_SUCCESS;
}

CUresult primary_reset(CUdevice device) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  deactivate(state().devices[device].primary);
  return CUDA_SUCCESS;
}

CUresult primary_state(CUdevice device, unsigned* flags, int* active) {
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  if (flags == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *flags = 0;
  return write_result(active,
                      check_context(state().devices[device].primary) == CUDA_SUCCESS ? 1 : 0);
}

CUresult context_create_v2(CUcontext* out, unsigned /*flags*/, CUdevice device) {
  if (out == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!valid_device(device)) {
    return CUDA_ERROR_INVALID_DEVICE;
  }
  Context context{device, Charge(device)};
  if (!activate(context)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *out = state().contexts.add(std::move(context));
  return context_push(*out);
}

CUresult context_create_v3(CUcontext* out, CUexecAffinityParam* /*affinities*/, int /*count*/,
                           unsigned flags, CUdevice device) {
  return context_create_v2(out, flags, device);
}

CUresult context_create_v4(CUcontext* out, CUctxCreateParams* /*parameters*/, unsigned flags,
                           CUdevice device) {
  return context_create_v2(out, flags, device);
}

CUresult context_destroy(CUcontext handle) {
  if (handle == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const auto context = state().contexts.find(handle);
  if (!context || state().devices[context->device].primary == handle) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  deactivate(handle);
  state().contexts.erase(handle);
  return current_context() == handle ? context_pop(nullptr) : CUDA_SUCCESS;
}

CUresult context_get_current(CUcontext* out) { return write_result(out, current_context()); }

CUresult context_set_current(CUcontext handle) {
  if (handle != nullptr && !state().contexts.find(handle)) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  context_pop(nullptr);
  return handle != nullptr ? context_push(handle) : CUDA_SUCCESS;
}

CUresult context_push(CUcontext handle) {
  if (handle == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (!state().contexts.find(handle)) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  if (stack.depth == stack.entries.size()) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  stack.entries[stack.depth++] = handle;
  return CUDA_SUCCESS;
}

CUresult context_pop(CUcontext* out) {
  if (stack.depth == 0) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  write_result(out, stack.entries[--stack.depth]);  // `out` is optional.
  return CUDA_SUCCESS;
}

CUresult context_device(CUdevice* out) { return context_device_v2(out, nullptr); }

CUresult context_device_v2(CUdevice* out, CUcontext handle) {
  handle = handle != nullptr ? handle : current_context();
  const CUresult status = check_context(handle);
  return status == CUDA_SUCCESS ? write_result(out, state().contexts.find(handle)->device) : status;
}

CUresult context_synchronize() { return context_synchronize_v2(nullptr); }

CUresult context_synchronize_v2(CUcontext handle) {
  handle = handle != nullptr ? handle : current_context();
  const CUresult status = check_context(handle);
  return status == CUDA_SUCCESS ? synchronize_streams_of(handle) : status;
}

}  // namespace null_device
