// Primary and created contexts, and each thread's stack of current ones.
#pragma once

#include <cuda.h>

namespace null_device {

CUcontext current_context();

// Whether a call can run in this context.
CUresult check_context(CUcontext handle);

// Call this only after the current context has been checked.
int current_device();

// Makes a forked child pay the overhead of the contexts it inherited.
void adopt_contexts();

// Entry points.
CUresult primary_retain(CUcontext* out, CUdevice device);
CUresult primary_release(CUdevice device);
CUresult primary_reset(CUdevice device);
CUresult primary_state(CUdevice device, unsigned* flags, int* active);
CUresult context_create_v2(CUcontext* out, unsigned flags, CUdevice device);
CUresult context_create_v3(CUcontext* out, CUexecAffinityParam* affinities, int count,
                           unsigned flags, CUdevice device);
CUresult context_create_v4(CUcontext* out, CUctxCreateParams* parameters, unsigned flags,
                           CUdevice device);
CUresult context_destroy(CUcontext handle);
CUresult context_get_current(CUcontext* out);
CUresult context_set_current(CUcontext handle);
CUresult context_push(CUcontext handle);
CUresult context_pop(CUcontext* out);
CUresult context_device(CUdevice* out);
CUresult context_device_v2(CUdevice* out, CUcontext handle);
CUresult context_synchronize();
CUresult context_synchronize_v2(CUcontext handle);

}  // namespace null_device
