// What the null device tells of a dry run: where it guessed, and how far a real card may differ.
// The numbers of these enumerations are part of the trace format: add, never renumber.
#pragma once

#include <cstdint>

#include "proto/ring/event.h"

namespace vramtap {

enum class DryFactKind : uint8_t {
  kGuessedValue = 0,  // the job read a value that was not computed
  kGuessedSize = 1,   // a tensor's size depended on such a value
  kUnmodelled = 2,    // the named thing takes memory that is not counted
  kEstimated = 3,     // the named thing is counted, within the margins
  kStoppedWhenSteady = 4,
  kStoppedAsAsked = 5,
  kLargestSize = 6,  // as kGuessedSize, and the most that it could be was taken
};

// Which figures a fact's margins widen.
enum class DryScope : uint8_t {
  kBlocks = 0,    // all of them
  kSegments = 1,  // reserved, the footprint and the need
  kCache = 2,     // reserved and the footprint: the pool would give it back if memory were short
  kOverhead = 3,  // the footprint and the need
};

inline constexpr uint64_t kUnknownMargin = UINT64_MAX;

// Its name follows it. Of facts with the same kind, scope, name and stack, the widest margins hold.
struct DryFactHead {
  DryFactKind kind;
  DryScope scope = DryScope::kBlocks;
  uint16_t unused = 0;
  StackId stack = StackId::kNone;  // of a guess; the library fills it in
  uint64_t below = 0;              // how many bytes less a real card may show
  uint64_t above = 0;              // and how many more
  // For a stop, the steps that had run. For kLargestSize, the allocated peak before the guess.
  uint64_t number = 0;
};
static_assert(sizeof(DryFactHead) == 32);

}  // namespace vramtap
