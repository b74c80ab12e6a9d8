// The facts from which a reader finds a job's steps: how low and how high allocated bytes went
// between one backward pass and the next, and between the turns of each stack that recurs.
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

  // What recurs inside one training step is a layer, not a step, so all of that is forgotten.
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
    uint64_t tick = 0;    // of its last turn
    std::vector<Steps> steps;
  };
  struct Recurrence {
    uint64_t generation = 0;  // stale unless it is `generation_`
    uint64_t first = 0;
    uint64_t last = 0;
    bool frees = false;
    Series series;
  };

  void add_step(Series& series, uint64_t time, std::optional<uint64_t> overhead);
  static void write_loop(const Series& series, pb::Loop& out);

  // Each level that no later one has passed, so the extreme since any tick is one search away.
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
