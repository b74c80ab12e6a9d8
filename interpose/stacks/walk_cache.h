// A cache of native stack walks. The result of a walk depends only on certain words of the stack,
// so if those words are unchanged, the result is too. Checking them needs no table lookups, and no
// load depends on another.
#pragma once

#include <cstddef>
#include <cstdint>

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {

// The stack words that one walk depended on.
class WalkInputs {
 public:
  explicit WalkInputs(const Registers& start) : start_(start) {}

  void add_return_address(uintptr_t where, uintptr_t value) { add(where, value, false); }
  // A word that points into the stack. `where` is 0 for the frame pointer at the start.
  void add_pointer(uintptr_t where, uintptr_t value);
  void mark_uncacheable() { count_ = kMaxWords + 1; }

  // Adds the walk to the cache. find_cached_walk() will return `chain_id`, which must not be 0.
  void remember(bool to_outermost, uint32_t chain_id) const;

 private:
  static constexpr size_t kMaxWords = 256;

  void add(uintptr_t where, uintptr_t value, bool is_relative);

  Registers start_;
  size_t count_ = 0;
  bool uses_first_fp_ = false;
  uint64_t words_[kMaxWords];
};

struct FoundWalk {
  uint32_t number = 0;  // in the cache; 0 if there is none
  uint32_t chain_id = 0;
};
// The cached walk that the stack from `start` up to `top` matches.
FoundWalk find_cached_walk(const Registers& start, uintptr_t top, bool to_outermost);

// Whether it matches one that was found before, in the same code_generation.
bool matches_cached_walk(uint32_t number, const Registers& start, uintptr_t top);
void prefetch_cached_walk(uint32_t number);

// Call this when a module is unloaded, because the same addresses may then hold other code.
void invalidate_cached_walks();

}  // namespace vramtap::interpose
