// Native stacks that have been walked before. A walk reads some words of the stack and nothing else
// that varies, so if those words are the same, the walk would be too. Checking them takes no table
// and has no load that waits for another.
#pragma once

#include <cstdint>

#include "interpose/process/x86_64.h"
#include "interpose/stacks/prefetch_hints.h"

namespace vramtap::interpose {

// The words on which one walk depended.
class WalkInputs {
 public:
  explicit WalkInputs(const Registers& start) : start_(start) {}

  void add_return_address(uintptr_t where, uintptr_t value) { add(where, value, false); }
  // A word that points into the stack. `where` is 0 for the frame pointer at the start.
  void add_pointer(uintptr_t where, uintptr_t value);
  void mark_uncacheable() { count_ = kMaxWords + 1; }

  // `chain_id`, which is not 0, is what recall() will give.
  void remember(bool to_outermost, uint32_t chain_id) const;

 private:
  static constexpr size_t kMaxWords = 256;

  void add(uintptr_t where, uintptr_t value, bool is_relative);

  Registers start_;
  size_t count_ = 0;
  bool uses_first_fp_ = false;
  uint64_t words_[kMaxWords];
};

// 0 unless the stack from `start` up to `top` is one that was remembered.
uint32_t find_cached_walk(const Registers& start, uintptr_t top, bool to_outermost,
                          PrefetchHints& hints);

// The same addresses may now mean other code.
void invalidate_cached_walks();

}  // namespace vramtap::interpose
