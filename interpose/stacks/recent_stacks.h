// The stacks that were captured lately, by all that is known of them before their native frames are
// read. It takes no lock, and any entry may be overwritten.
//
// Between two allocations, a framework evicts this table from the nearest caches. But it repeats
// one sequence of stacks, so each entry says what followed it last time, and that is prefetched.
#pragma once

#include <atomic>
#include <bit>

#include "interpose/stacks/walk_cache.h"

namespace vramtap::interpose {

class RecentStacks {
 public:
  struct Stack {
    uint32_t id;
    uint32_t walk;  // its number in the walk cache; 0 if it has no native frames
  };

  // 0 unless a stack with this key satisfies matches(walk).
  template <class Matches>
  uint32_t find(uint64_t key, Matches matches) {
    for (Entry& entry : sets_[key % kSets]) {
      const uint64_t value = entry.value.load(std::memory_order_acquire);
      const auto stack = std::bit_cast<Stack>(value);
      if ((entry.check.load(std::memory_order_relaxed) ^ value) == key && matches(stack.walk)) {
        follow(entry, key, stack.walk);
        return stack.id;
      }
    }
    return 0;
  }

  uint32_t find(uint64_t key) {
    return find(key, [](uint32_t /*walk*/) { return true; });
  }

  void remember(uint64_t key, Stack stack) {
    auto& [newer, older] = sets_[key % kSets];
    older.set(newer.check.load(std::memory_order_relaxed),
              newer.value.load(std::memory_order_acquire));
    newer.set(key ^ std::bit_cast<uint64_t>(stack), std::bit_cast<uint64_t>(stack));
  }

 private:
  static constexpr size_t kSets = 8192;

  struct alignas(32) Entry {
    std::atomic<uint64_t> check;  // the key xor the value, so that a torn entry matches nothing
    std::atomic<uint64_t> value;
    std::atomic<uint32_t> next_set;
    std::atomic<uint32_t> next_walk;

    void set(uint64_t new_check, uint64_t new_value) {
      check.store(new_check, std::memory_order_relaxed);
      value.store(new_value, std::memory_order_release);  // after the walk that it numbers
    }
  };

  void follow(Entry& entry, uint64_t key, uint32_t walk) {
    Entry& before = sets_[last_ / 2][last_ % 2];
    before.next_set.store(key % kSets, std::memory_order_relaxed);
    before.next_walk.store(walk, std::memory_order_relaxed);
    last_ = static_cast<uint32_t>(key % kSets * 2 + (&entry - sets_[key % kSets]));
    __builtin_prefetch(sets_[entry.next_set.load(std::memory_order_relaxed)]);
    prefetch_cached_walk(entry.next_walk.load(std::memory_order_relaxed));
  }

  static inline constinit thread_local uint32_t last_ = 0;
  alignas(64) Entry sets_[kSets][2];
};

}  // namespace vramtap::interpose
