// Throws, and cancels a thread, through frames that have just been unwound for an allocation.
#include <cuda.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>

namespace {

struct Block {
  explicit Block(size_t size) : size(size) { cuMemAlloc(&address, size); }
  ~Block() { std::printf("freed %zu: %d\n", size, cuMemFree(address)); }

  size_t size;
  CUdeviceptr address = 0;
};

[[gnu::noinline]] void descend(size_t depth) {
  const Block block(depth);
  if (depth < 3) {
    descend(depth + 1);
    return;
  }
  throw 42;
}

void* wait_to_be_cancelled(void* context) {
  cuCtxSetCurrent(static_cast<CUcontext>(context));
  // Pending from here on, so it would strike at any cancellation point inside the driver call.
  pthread_cancel(pthread_self());
  const Block block(4);
  pause();
  return nullptr;
}

}  // namespace

int main() {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  try {
    descend(1);
  } catch (int thrown) {
    std::printf("caught %d\n", thrown);
  }
  pthread_t thread{};
  void* result = nullptr;
  pthread_create(&thread, nullptr, wait_to_be_cancelled, context);
  pthread_join(thread, &result);
  std::puts(result == PTHREAD_CANCELED ? "cancelled" : "not cancelled");
}
