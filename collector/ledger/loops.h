// Collects the facts from which a reader finds a job's steps: the lowest and highest allocated
// bytes between two backward passes, and between two occurrences of each stack that recurs.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::ledger {

class Loops {
 public:
  struct Occurrence {
    StackId stack;
    bool frees;
    uint64_t allocations;
    uint64_t time;
    std::optional<uint64_t> overhead;
  };

  void set_allocated(uint64_t bytes);
  void add_occurrence(const Occurrence& occurrence);

  // Forgets the recurrences so far: what recurs inside one training step is a layer, and not a
  // step.
  void begin_backward();
  void end_backward(uint64_t time, std::optional<uint64_t> overhead);

  void write(pb::DeviceSummary& out) const;

 private:
  struct AllocatedAtTick {
    uint64_t tick;
    uint64_t bytes;
  };
  struct Steps {
    uint64_t last;
    uint64_t time;
    uint64_t low;
    uint64_t high;
    std::optional<uint64_t> overhead;
  };
  struct Series {
    uint64_t count = 0;
    uint64_t stride = 1;  // how many steps an entry stands for: a power of two
    uint64_t tick = 0;    // of its last occurrence
    std::vector<Steps> steps;
  };
  struct Recurrence {
    uint64_t generation = 0;  // the entry is stale unless this equals `generation_`
    uint64_t first = 0;
    uint64_t last = 0;
    bool frees = false;
    Series series;
  };

  void add_step(Series& series, uint64_t time, std::optional<uint64_t> overhead);
  static void write_loop(const Series& series, pb::Loop& out);

  // Monotonic stacks: `lows_` keeps each value that is below all later ones, and `highs_` each that
  // is above. So one binary search finds the extreme since any tick. A tick is one change of
  // allocated bytes.
  std::vector<AllocatedAtTick> lows_;
  std::vector<AllocatedAtTick> highs_;
  uint64_t tick_ = 0;
  uint64_t generation_ = 1;
  uint64_t generation_tick_ = 0;
  uint64_t backward_tick_ = 0;  // at the start of the last pass
  bool in_backward_ = false;
  Series backward_;
  std::unordered_map<StackId, Recurrence> recurrences_;
};

}  // namespace vramtap::ledger
