#include "interpose/process/per_process.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>

#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// Kernels before 4.14, and some sandboxes, lack MADV_WIPEONFORK. There a fork handler zeroes the
// pages instead.
struct WipedRange {
  void* pages;
  size_t bytes;
};
constexpr size_t kMaxWipes = 32;  // more than there are PerProcess variables
WipedRange wipes[kMaxWipes];
constinit std::atomic<size_t> wipe_count = 0;

void wipe_in_child() {
  for (const WipedRange& wipe : wipes) {
    if (wipe.pages != nullptr) {
      std::memset(wipe.pages, 0, wipe.bytes);
    }
  }
}

bool wipe_on_fork(void* pages, size_t bytes) {
  return system_call(SYS_madvise, pages, bytes, MADV_WIPEONFORK) == 0;
}

constexpr size_t kHugePage = size_t{2} << 20;
constinit std::atomic<std::byte*> huge_page = nullptr;
constinit std::atomic<size_t> huge_page_used = 0;

// Returns null if the kernel cannot wipe the page on fork.
std::byte* find_huge_page() {
  if (huge_page == nullptr) {
    void* pages = map_pages(2 * kHugePage);
    const uintptr_t start = (reinterpret_cast<uintptr_t>(pages) + kHugePage - 1) & ~(kHugePage - 1);
    std::byte* none = nullptr;
    if (pages != nullptr && wipe_on_fork(pages, 2 * kHugePage) &&
        huge_page.compare_exchange_strong(none, reinterpret_cast<std::byte*>(start))) {
      system_call(SYS_madvise, start, kHugePage, MADV_HUGEPAGE);
    } else if (pages != nullptr) {
      unmap_pages(pages, 2 * kHugePage);
    }
  }
  return huge_page;
}

void* take_from_huge_page(size_t bytes) {
  std::byte* page = bytes <= kHugePage / 4 ? find_huge_page() : nullptr;
  const size_t start = page != nullptr ? huge_page_used.fetch_add((bytes + 63) / 64 * 64) : 0;
  return page != nullptr && start + bytes <= kHugePage ? page + start : nullptr;
}

}  // namespace

void* map_in_huge_page(size_t bytes) {
  void* near = take_from_huge_page(bytes);
  return near != nullptr ? near : map_pages(bytes);
}

bool map_per_process(std::atomic<void*>& slot, size_t bytes) {
  void* none = nullptr;
  if (void* near = take_from_huge_page(bytes)) {
    slot.compare_exchange_strong(none, near);
    return true;
  }
  void* pages = map_pages(bytes);
  if (pages == nullptr) {
    return false;
  }
  const bool kernel_wipes = wipe_on_fork(pages, bytes);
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
