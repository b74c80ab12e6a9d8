// State that a forked child must not inherit: its parent's ring, ids and held locks.
#pragma once

#include <atomic>
#include <cstddef>
#include <type_traits>

namespace vramtap::interpose {

// Returns zeroed memory that is never freed, and that a forked child must not use. Small requests
// share one huge page to save TLB misses, because the job evicts the caches and the TLB between two
// allocations.
void* map_in_huge_page(size_t bytes);

// Sets `slot` to pages that read as zero now and in every child. False if there is no memory.
[[gnu::noinline]] bool map_per_process(std::atomic<void*>& slot, size_t bytes);

// A `State` that starts as all zeros, and is all zeros again in the child of a fork or a raw clone.
template <class State>
class PerProcess {
  static_assert(std::is_trivially_destructible_v<State>);

 public:
  // Null if the kernel has no memory for it.
  State* get() {
    State* state = peek();
    if (state == nullptr && map_per_process(pages_, sizeof(State))) [[unlikely]] {
      state = peek();
    }
    return state;
  }

  // Null until the first get().
  State* peek() { return static_cast<State*>(pages_.load(std::memory_order_acquire)); }

 private:
  std::atomic<void*> pages_ = nullptr;
};

}  // namespace vramtap::interpose
