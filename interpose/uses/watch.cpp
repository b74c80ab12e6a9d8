#include "interpose/uses/watch.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "interpose/cuda/lookup.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"

namespace vramtap::interpose {
namespace {

struct WatchState {
  std::atomic<bool> is_on;
  std::atomic<bool> has_given_up;
  SpinLock lock;
};
constinit PerProcess<WatchState> watch_state;

constinit std::atomic<uint64_t> lowest_address = UINT64_MAX;
constinit std::atomic<uint64_t> end_of_addresses = 0;
// Pools lie far below other memory, and between the two, any pair of small integers looks like an
// address. So there is also a bit for each 32 MiB. Only the pages with a bit set take memory.
constexpr int kGranuleBits = 25;
constexpr uint64_t kGranules = uint64_t{1} << 22;
constinit std::atomic<uint64_t> granule_bits[kGranules / 64] = {};

// Launches are read from before the first event to after the second, so that no launch between the
// two goes unrecorded.
[[gnu::noinline]] void switch_watch(Recording& recording, WatchState& state, bool is_wanted) {
  const std::lock_guard hold(state.lock);
  if (state.is_on != is_wanted) {
    state.is_on = true;
    skips_launches = false;
    recording.push({.size = static_cast<uint64_t>(is_wanted ? Watch::kOn : Watch::kOff),
                    .kind = Kind::kWatch});
    state.is_on = is_wanted;
    skips_launches = !is_wanted;
  }
}

void for_each_word(const void* bytes, size_t size, auto visit) {
  for (size_t offset = 0; offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(bytes) + offset, sizeof word);
    visit(word);
  }
}

}  // namespace

Recording* watching() {
  Recording* recording = Recording::current();
  WatchState* state = recording != nullptr ? watch_state.get() : nullptr;
  if (state == nullptr) {
    return nullptr;
  }
  const bool is_wanted = recording->header().wants_uses.load(std::memory_order_relaxed) != 0 &&
                         !state->has_given_up.load(std::memory_order_relaxed) &&
                         !unknown_form_was_looked_up();
  if (is_wanted != state->is_on.load(std::memory_order_relaxed)) [[unlikely]] {
    switch_watch(*recording, *state, is_wanted);
  }
  return is_wanted ? recording : nullptr;
}

void stop_watching_for_good() {
  if (WatchState* state = watch_state.peek()) {
    state->has_given_up = true;
    watching();
  }
}

void publish_unseen_use() {
  if (Recording* recording = watching()) {
    recording->push({.kind = Kind::kUnseenUse});
  }
}

void KnownAddresses::add(uint64_t address, uint64_t size) {
  if (address == 0) {
    return;
  }
  for (uint64_t granule = address >> kGranuleBits; granule <= (address + size) >> kGranuleBits;
       ++granule) {
    granule_bits[granule % kGranules / 64] |= uint64_t{1} << granule % 64;
  }
  for (uint64_t seen = lowest_address; address < seen;) {
    lowest_address.compare_exchange_weak(seen, address);
  }
  for (uint64_t seen = end_of_addresses; address + size > seen;) {
    end_of_addresses.compare_exchange_weak(seen, address + size);
  }
}

KnownAddresses::KnownAddresses()
    : start_(lowest_address.load(std::memory_order_relaxed)),
      size_(std::max(start_, end_of_addresses.load(std::memory_order_relaxed)) - start_) {}

bool KnownAddresses::may_have(uint64_t word) const {
  const uint64_t granule = (word >> kGranuleBits) % kGranules;
  return word - start_ < size_ &&
         (granule_bits[granule / 64].load(std::memory_order_relaxed) >> granule % 64 & 1) != 0;
}

[[gnu::hot]] void ArgumentWords::add(uint64_t word) {
  if (known_.may_have(word) && std::ranges::find(words_, word) == words_.end()) {
    words_[count_++] = word;
    if (count_ == words_.size()) {
      flush();
    }
  }
}

[[gnu::hot]] void ArgumentWords::add(const void* bytes, size_t size) {
  for_each_word(bytes, size, [this, known = known_](uint64_t word) {
    if (known.may_have(word)) {
      add(word);
    }
  });
}

[[gnu::hot, gnu::flatten]] void ArgumentWords::flush() {
  if (count_ == 0) {
    return;
  }
  stack_ = stack_ != StackId::kNone ? stack_ : capture_line(recording_);
  recording_.push({.address = words_[0],
                   .size = words_[1],
                   .extra = words_[2],
                   .stream = words_[3],
                   .stack = stack_,
                   .kind = Kind::kArguments,
                   .flags = flags_});
  flags_ |= flag::kContinues;
  words_ = {};
  count_ = 0;
}

bool expose_addresses_in(Recording& recording, const void* bytes, size_t size) {
  // No pool aligns its blocks to less. The low bits are dropped, since they may be the job's data.
  constexpr uint64_t kGrain = 256;
  // A table often has an address for each row of one tensor, and those make one range.
  constexpr uint64_t kLongestStride = uint64_t{64} << 10;
  const KnownAddresses known;
  Event run{.kind = Kind::kExposed};
  const auto publish_run = [&] {
    if (run.size != 0) {
      recording.push(run);
    }
  };
  for_each_word(bytes, size, [&](uint64_t word) {
    if (!known.may_have(word)) {
      return;
    }
    word -= word % kGrain;
    if (run.size == 0 || word - run.address >= run.size + kLongestStride) {
      publish_run();
      run.address = word;
      run.size = 0;
    }
    run.size = std::max(run.size, word + kGrain - run.address);
  });
  publish_run();
  return run.size != 0;
}

}  // namespace vramtap::interpose
