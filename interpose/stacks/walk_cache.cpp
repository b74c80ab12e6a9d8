#include "interpose/stacks/walk_cache.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <span>

#include "interpose/process/per_process.h"
#include "interpose/stacks/code_generation.h"
#include "interpose/stacks/memo.h"

namespace vramtap::interpose {
namespace {

// Each input of a walk is packed into one word: its offset above the starting sp, in words; whether
// its value is relative to that sp; and the value.
constexpr int kOffsetShift = 48;
constexpr uint64_t kRelative = uint64_t{1} << 47;

// The header of a cached walk; its inputs follow it in memory. It never changes once published.
// Inputs are relative to sp, so the same stack at different depths shares one entry.
struct CachedWalk {
  uintptr_t pc;
  uint32_t chain_id;
  uint32_t generation;
  uint32_t span;      // how many bytes above sp its inputs reach
  uint32_t first_fp;  // 1 + the starting fp's distance from sp; 0 if fp does not matter
  uint32_t count;
  uint32_t to_outermost;
};

struct WalkCache {
  static constexpr size_t kSets = 2048;
  static constexpr size_t kWays = 8;
  static constexpr size_t kWords = size_t{1} << 19;  // 4 MiB; after that, new stacks are walked
  static constexpr size_t kWordsInPiece = size_t{1} << 14;

  // A set-associative index by sp, newest first. An entry is a tag from the hash of sp, above an
  // index for at().
  alignas(64) std::atomic<uint32_t> sets[kSets][kWays];
  std::atomic<uint32_t> generation;
  SpinLock lock;
  uint64_t used;
  Memo by_content;
  std::atomic<uint64_t*> pieces[kWords / kWordsInPiece];

  [[nodiscard]] uint64_t* at(size_t index) const {
    return pieces[index / kWordsInPiece].load(std::memory_order_relaxed) + index % kWordsInPiece;
  }

  // Returns the index of `length` free words, or 0 if there is no room.
  size_t make_room(size_t length) {
    const std::lock_guard hold(lock);
    size_t start = std::max<size_t>(used, 1);
    start = start % kWordsInPiece + length > kWordsInPiece
                ? (start / kWordsInPiece + 1) * kWordsInPiece
                : start;
    if (start >= kWords) {
      return 0;
    }
    std::atomic<uint64_t*>& piece = pieces[start / kWordsInPiece];
    if (piece == nullptr) {
      piece = static_cast<uint64_t*>(map_in_huge_page(kWordsInPiece * sizeof(uint64_t)));
    }
    used = start + length;
    return piece != nullptr ? start : 0;
  }

  static uint32_t tag_of(uintptr_t sp) {
    return static_cast<uint32_t>(key_for_word(sp) >> 51) << 19;
  }
  auto& set_of(uintptr_t sp) { return sets[(key_for_word(sp) >> 32) % kSets]; }
};
constinit PerProcess<WalkCache> walk_cache;

CachedWalk header_of(const uint64_t* words) {
  CachedWalk walk;
  std::memcpy(&walk, words, sizeof walk);
  return walk;
}

bool stack_matches(const uint64_t* words, const Registers& start, uintptr_t top) {
  const CachedWalk walk = header_of(words);
  if (walk.pc != start.pc || walk.span > top - start.sp ||
      (walk.first_fp != 0 && start.fp - start.sp != walk.first_fp - 1)) {
    return false;
  }
  const auto* stack = reinterpret_cast<const uintptr_t*>(start.sp);
  uint64_t differences = 0;
  for (const uint64_t word : std::span(words + sizeof walk / sizeof(uint64_t), walk.count)) {
    const uint64_t base = start.sp & -(word / kRelative % 2);
    differences |= stack[word >> kOffsetShift] ^ (word % kRelative + base);
  }
  return differences == 0;
}

}  // namespace

void WalkInputs::add(uintptr_t where, uintptr_t value, bool is_relative) {
  const uint64_t offset = (where - start_.sp) / sizeof value;
  if (count_ >= kMaxWords || offset > UINT16_MAX || where % sizeof value != 0 ||
      value >= kRelative) {
    mark_uncacheable();
    return;
  }
  words_[count_++] = offset << kOffsetShift | (is_relative ? kRelative : 0) | value;
}

void WalkInputs::add_pointer(uintptr_t where, uintptr_t value) {
  if (where == 0) {
    uses_first_fp_ = true;
  } else {
    add(where, value - start_.sp, true);
  }
}

void WalkInputs::remember(bool to_outermost, uint32_t chain_id) const {
  WalkCache* all = walk_cache.get();
  if (all == nullptr || count_ > kMaxWords ||
      (uses_first_fp_ && start_.fp - start_.sp >= INT32_MAX)) {
    return;
  }
  const std::span words(words_, count_);
  const uint64_t highest = words.empty() ? 0 : std::ranges::max(words) >> kOffsetShift;
  const CachedWalk walk{
      .pc = start_.pc,
      .chain_id = chain_id,
      .generation = all->generation,
      .span = static_cast<uint32_t>((highest + 1) * sizeof(uintptr_t)),
      .first_fp = uses_first_fp_ ? static_cast<uint32_t>(start_.fp - start_.sp + 1) : 0,
      .count = static_cast<uint32_t>(count_),
      .to_outermost = to_outermost ? 1U : 0U};
  const uint64_t key =
      Hash().add(std::as_bytes(std::span(&walk, 1))).add(std::as_bytes(words)).key();
  uint64_t index = all->by_content.find(key);
  if (index == 0) {
    const size_t length = sizeof walk / sizeof(uint64_t) + count_;
    index = all->make_room(length);
    if (index == 0) {
      return;
    }
    std::memcpy(all->at(index), &walk, sizeof walk);
    std::memcpy(all->at(index) + sizeof walk / sizeof(uint64_t), words_, words.size_bytes());
    all->by_content.remember(key, index);
  }
  auto entry = static_cast<uint32_t>(WalkCache::tag_of(start_.sp) | index);
  for (std::atomic<uint32_t>& way : all->set_of(start_.sp)) {
    // Pairs with the acquire in find_cached_walk().
    entry = way.exchange(entry, std::memory_order_acq_rel);
  }
}

FoundWalk find_cached_walk(const Registers& start, uintptr_t top, bool to_outermost) {
  WalkCache* all = walk_cache.peek();
  if (all == nullptr) {
    return {};
  }
  const uint32_t tag = WalkCache::tag_of(start.sp);
  for (const std::atomic<uint32_t>& way : all->set_of(start.sp)) {
    const uint32_t index = way.load(std::memory_order_acquire) ^ tag;
    if (index == 0 || index >= WalkCache::kWords) {
      continue;
    }
    const CachedWalk walk = header_of(all->at(index));
    if (walk.generation == all->generation.load(std::memory_order_relaxed) &&
        (walk.to_outermost != 0) == to_outermost && stack_matches(all->at(index), start, top)) {
      return {index, walk.chain_id};
    }
  }
  return {};
}

bool matches_cached_walk(uint32_t number, const Registers& start, uintptr_t top) {
  return stack_matches(walk_cache.peek()->at(number), start, top);
}

void prefetch_cached_walk(uint32_t number) {
  if (number != 0) {
    const auto start = reinterpret_cast<uintptr_t>(walk_cache.peek()->at(number));
#pragma GCC unroll 5
    for (uintptr_t line = 0; line < 5; ++line) {
      __builtin_prefetch(reinterpret_cast<const void*>(start + 64 * line));
    }
  }
}

void invalidate_cached_walks() {
  if (WalkCache* all = walk_cache.peek()) {
    ++all->generation;
  }
  ++code_generation;
}

}  // namespace vramtap::interpose
