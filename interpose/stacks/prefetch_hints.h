// Between two allocations, a framework evicts all of this library's tables from the CPU's caches.
// But it repeats the same sequence of stacks. So each capture records the addresses that it read,
// filed under the previous stack, and prefetches those that followed its own stack last time. A
// wrong guess costs only time.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramtap::interpose {

enum class HintKind : uint8_t { kSet, kCachedWalk, kStack, kShape, kForwardChain };

class alignas(64) PrefetchHints {
 public:
  void note(HintKind kind, const void* address) {
    addresses_[static_cast<size_t>(kind)].store(address, std::memory_order_relaxed);
  }

  // Call this at the end of a capture. `next` holds the hints that are filed under the stack just
  // captured.
  void prefetch_next(PrefetchHints& next) {
    next_.store(&next, std::memory_order_relaxed);
    for (const std::atomic<const void*>& address : next.addresses_) {
      __builtin_prefetch(address.load(std::memory_order_relaxed), 0, 2);
    }
    const auto walk = reinterpret_cast<uintptr_t>(
        next.addresses_[static_cast<size_t>(HintKind::kCachedWalk)].load(
            std::memory_order_relaxed));
    for (uintptr_t line = 1; line < 6; ++line) {
      __builtin_prefetch(reinterpret_cast<const void*>(walk + 64 * line), 0, 2);
    }
    __builtin_prefetch(next.next_.load(std::memory_order_relaxed), 1, 2);
  }

 private:
  std::atomic<const void*> addresses_[5];
  std::atomic<const PrefetchHints*> next_;
};

}  // namespace vramtap::interpose
