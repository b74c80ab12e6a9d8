// Uses device memory as a training loop does, and computes nothing. scripts/demo.sh traces it.
//
// The peak is 368 MiB, in backward() with the long batch: 192 of activations, 64 of optimizer
// state, 48 of workspace, 32 of weights and 32 of gradients. The optimizer state is never freed.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kLayers = 4, kSteps = 6, kLongStep = 3 };

static const size_t kMiB = (size_t)1 << 20;

static CUdeviceptr weights[kLayers];
static CUdeviceptr gradients[kLayers];
static CUdeviceptr activations[kLayers];
static CUdeviceptr optimizer_state;

static void check(CUresult result) {
  if (result != CUDA_SUCCESS) {
    fprintf(stderr, "CUDA error %d\n", result);
    exit(1);
  }
}

static void pretend_to_compute(void) { usleep(30 * 1000); }

static void load_model(void) {
  for (int layer = 0; layer < kLayers; ++layer) {
    check(cuMemAlloc(&weights[layer], 8 * kMiB));
  }
}

static void create_optimizer(void) { check(cuMemAlloc(&optimizer_state, 64 * kMiB)); }

static void forward(size_t batch_size) {
  for (int layer = 0; layer < kLayers; ++layer) {
    check(cuMemAlloc(&activations[layer], batch_size * kMiB));
  }
  pretend_to_compute();
}

static void backward(size_t batch_size) {
  CUdeviceptr workspace = 0;
  check(cuMemAlloc(&workspace, batch_size * kMiB));
  for (int layer = 0; layer < kLayers; ++layer) {
    check(cuMemAlloc(&gradients[layer], 8 * kMiB));
  }
  pretend_to_compute();
  check(cuMemFree(workspace));
}

static void free_layers(const CUdeviceptr* layers) {
  for (int layer = 0; layer < kLayers; ++layer) {
    check(cuMemFree(layers[layer]));
  }
}

static void train_step(size_t batch_size) {
  forward(batch_size);
  backward(batch_size);
  free_layers(activations);
  free_layers(gradients);
  pretend_to_compute();
}

int main(void) {
  CUdevice device = 0;
  CUcontext context = NULL;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));

  load_model();
  create_optimizer();
  for (int step = 0; step < kSteps; ++step) {
    train_step(step == kLongStep ? 48 : 16);
  }
  free_layers(weights);
  printf("Trained for %d steps.\n", kSteps);
  return 0;
}
