// Looks up the words that the job took for addresses. Those that are none never reach the trace.
#pragma once

#include <algorithm>
#include <array>

#include "collector/ledger/ledger.h"

namespace vramtap::collector {

// Calls add(event) for each use that a kArguments shows.
template <class Add>
void find_uses(const Event& arguments, const ledger::Ledger& ledger, Add add) {
  std::array<const ledger::LiveMemory*, 4> found{};
  size_t count = 0;
  for (const uint64_t word :
       {arguments.address, arguments.size, arguments.extra, arguments.stream}) {
    if (word == 0 || !ledger.is_watching()) {
      return;
    }
    const ledger::LiveMemory* block = ledger.watched_block_at(word);
    if (block != nullptr && std::ranges::count(found, block) == 0) {
      found[count++] = block;
      add(Event{.time = arguments.time,
                .address = block->event.address,
                .thread = arguments.thread,
                .stack = arguments.stack,
                .kind = Kind::kUsed});
    }
    // The host can put a table of addresses in such memory, with no copy. A single word is a flag,
    // as cuDNN has.
    const Event* other =
        block == nullptr && arguments.has(flag::kOfKernel) ? ledger.allocation_at(word) : nullptr;
    if (other != nullptr && other->size > sizeof word &&
        (other->memory == Memory::kPinned || other->memory == Memory::kManaged)) {
      add(Event{.time = arguments.time, .stack = arguments.stack, .kind = Kind::kUnseenUse});
    }
  }
}

// Whether a kExposed tells of memory that is not known to be exposed yet.
inline bool exposes_more(const Event& exposed, const ledger::Ledger& ledger) {
  // Data can look like an address, but not like a long run of them.
  constexpr uint64_t kLongRun = uint64_t{1} << 20;
  return !ledger.exposed().covers(exposed.address, exposed.size) &&
         (exposed.size >= kLongRun || ledger.allocation_at(exposed.address) != nullptr ||
          ledger.allocation_at(exposed.address + exposed.size - 1) != nullptr);
}

}  // namespace vramtap::collector
