// An imaginary job with several threads, which emits the events that the library would.
#pragma once

#include <vector>

#include "naive_books.h"
#include "proto/ring/event.h"

namespace vramtap::test {

// Stacks from here up belong to memory made with cuMemCreate, whose blocks are listed with address
// 0: it may have no address, or many.
inline constexpr uint32_t kFirstVirtualStack = 1'000'000;

struct RandomJob {
  std::vector<Event> events;
  NaiveBooks books;
  uint64_t ooms = 0;
};

RandomJob run_random_job(uint64_t seed, size_t least_events);

}  // namespace vramtap::test
