#include "interpose/process/per_process.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>

#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// Kernels before 4.14, and some sandboxes, lack MADV_WIPEONFORK. A fork handler does its work
// there.
struct Wipe {
  void* pages;
  size_t bytes;
};
constexpr size_t kMaxWipes = 16;  // more than there are PerProcess variables
Wipe wipes[kMaxWipes];
constinit std::atomic<size_t> wipe_count = 0;

void wipe_in_child() {
  for (const Wipe& wipe : wipes) {
    if (wipe.pages != nullptr) {
      std::memset(wipe.pages, 0, wipe.bytes);
    }
  }
}

}  // namespace

bool map_per_process(std::atomic<void*>& slot, size_t bytes) {
  void* pages = map_pages(bytes);
  if (pages == nullptr) {
    return false;
  }
  const bool kernel_wipes = system_call(SYS_madvise, pages, bytes, MADV_WIPEONFORK) == 0;
  void* none = nullptr;
  if (!slot.compare_exchange_strong(none, pages)) {
    unmap_pages(pages, bytes);
  } else if (!kernel_wipes) {
    const size_t index = wipe_count.fetch_add(1);
    if (index < kMaxWipes) {
      wipes[index] = {pages, bytes};
    }
    if (index == 0) {
      pthread_atfork(nullptr, nullptr, wipe_in_child);
    }
  }
  return true;
}

}  // namespace vramtap::interpose
