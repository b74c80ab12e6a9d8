#include "collector/ledger/segments.h"

#include <algorithm>

namespace vramtap::ledger {

std::vector<LiveMemory> Segments::cut(uint64_t address, uint64_t size, Filter filter) {
  std::vector<LiveMemory> gone;
  const uint64_t end = address + size;
  auto next = by_address_.upper_bound(address);
  next = next != by_address_.begin() ? std::prev(next) : next;
  while (next != by_address_.end() && next->first < end) {
    const LiveMemory whole = next->second;
    const uint64_t whole_end = whole.event.address + whole.event.size;
    const uint64_t from = std::max(address, whole.event.address);
    const uint64_t to = std::min(end, whole_end);
    if (from >= to || (whole.event.flags & (filter.with | filter.without)) != filter.with) {
      ++next;
      continue;
    }
    const auto piece = [&](uint64_t start, uint64_t stop) {
      LiveMemory part = whole;
      part.event.address = start;
      part.event.size = stop - start;
      return part;
    };
    next = by_address_.erase(next);
    add(piece(whole.event.address, from));
    add(piece(to, whole_end));
    gone.push_back(piece(from, to));
  }
  return gone;
}

const LiveMemory* Segments::find(uint64_t address) const {
  const auto after = by_address_.upper_bound(address);
  const LiveMemory* before = after != by_address_.begin() ? &std::prev(after)->second : nullptr;
  return before != nullptr && address - before->event.address < before->event.size ? before
                                                                                   : nullptr;
}

void UntouchedRange::gain(const Event& segment) {
  if (segment.size > segment_.size) {
    *this = {};
    segment_ = segment;
    from_ = segment.address;
    to_ = std::max(from_, segment.address + segment.size);
  }
}

void UntouchedRange::touch(const Event& block) {
  const uint64_t start = std::clamp(block.address, from_, to_);
  const uint64_t end = std::clamp(block.address + block.size, start, to_);
  was_touched_ |= start != end;
  if (start != end && start - from_ > to_ - end) {
    to_ = start;
  } else if (start != end) {
    from_ = end;
  }
}

void UntouchedRange::write(pb::PoolSummary& out) const {
  if (segment_.size != 0) {
    write_segment(segment_, *out.mutable_largest_segment());
  }
  if (was_touched_) {
    out.set_untouched(to_ - from_);
  }
}

}  // namespace vramtap::ledger
