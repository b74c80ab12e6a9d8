#include "tools/predict/allocator/pool_model.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace vramtap::tools {

bool ReserveLimit::grants(uint64_t reserved) {
  if (std::exchange(refuses_once, false) || reserved > bytes) {
    lowest_refused = std::min(lowest_refused, reserved);
    return false;
  }
  highest_granted = std::max(highest_granted, reserved);
  return true;
}

PoolModel::PoolModel(const AllocatorSettings& settings, std::span<const CacheKey> caches,
                     size_t slots, Addresses::Placement placement)
    : settings_(settings), addresses_(placement), slots_(slots) {
  for (const CacheKey& cache : caches) {
    bins_.insert(bins_.end(), 2,
                 {.private_pool = cache.private_pool, .may_empty_cache = cache.may_empty_cache});
  }
}

PoolModel::Index PoolModel::add(const Block& block) {
  if (spare_.empty()) {
    blocks_.push_back(block);
    return static_cast<Index>(blocks_.size() - 1);
  }
  const Index index = spare_.back();
  spare_.pop_back();
  blocks_[index] = block;
  return index;
}

void PoolModel::list(Index index) {
  const Block& block = blocks_[index];
  Bin& bin = bins_[block.bin];
  if (block.state == State::kUnmapped) {
    bin.unmapped.insert({block.base - 1, block.rank, block.offset, index});
  } else {
    const Key key{block.size, block.rank, block.offset, index};
    bin.free.insert(std::ranges::lower_bound(bin.free, key, std::greater()), key);
  }
}

void PoolModel::unlist(Index index) {
  const Block& block = blocks_[index];
  Bin& bin = bins_[block.bin];
  if (block.state == State::kUnmapped) {
    bin.unmapped.erase({block.base - 1, block.rank, block.offset, index});
  } else {
    bin.free.erase(std::ranges::lower_bound(
        bin.free, Key{block.size, block.rank, block.offset, index}, std::greater()));
  }
}

// Cuts the block down to `size`, and returns the rest. Neither is put on a free list.
PoolModel::Index PoolModel::split(Index index, uint64_t size) {
  Block rest = blocks_[index];
  rest.size -= size;
  rest.offset += size;
  rest.previous = index;
  const Index added = add(rest);
  blocks_[index].size = size;
  blocks_[index].next = added;
  if (rest.next != 0) {
    blocks_[rest.next].previous = added;
  }
  return added;
}

// Takes a block that is on no list. Returns the merged block, which is on its list.
PoolModel::Index PoolModel::merge_neighbours(Index index) {
  const auto swallow_next = [&](Index front) {
    Block& back = blocks_[blocks_[front].next];
    spare_.push_back(blocks_[front].next);
    blocks_[front].size += back.size;
    blocks_[front].next = back.next;
    if (back.next != 0) {
      blocks_[back.next].previous = front;
    }
    back.state = State::kUnused;
  };
  const State state = blocks_[index].state;
  if (const Index next = blocks_[index].next; blocks_[next].state == state) {
    unlist(next);
    swallow_next(index);
  }
  if (const Index previous = blocks_[index].previous; blocks_[previous].state == state) {
    unlist(previous);
    swallow_next(previous);
    index = previous;
  }
  list(index);
  return index;
}

uint64_t PoolModel::page_of(uint32_t bin) const {
  return bin % 2 == 0 ? 2 * kMiB : settings_.large_segment;
}

PoolModel::Index PoolModel::find_cached(uint32_t bin, uint64_t size) {
  const auto end = bins_[bin].free.rend();
  auto best = std::ranges::lower_bound(bins_[bin].free.rbegin(), end, size, {}, &Key::size);
  const auto is_expandable = [&](const Key& key) { return blocks_[key.block].is_expandable; };
  // Once expandable segments are turned off, what is free in them is not used.
  if (!settings_.expandable) {
    best = std::find_if_not(best, end, is_expandable);
  }
  if (best == end) {
    return 0;
  }
  // A block that could grow counts at the size that it could grow to.
  const auto reach = [&](const Key& key) {
    const Block& next = blocks_[blocks_[key.block].next];
    return key.size + (next.state == State::kUnmapped ? next.size : 0);
  };
  const bool may_grow = is_expandable(*best);
  while (may_grow && best + 1 != end && reach(best[1]) < reach(*best)) {
    ++best;
  }
  const uint64_t too_large =
      size < settings_.max_split ? settings_.max_split : size + settings_.max_unsplit_rounding;
  return best->size < too_large ? best->block : 0;
}

// The first run of free and unmapped space that is long enough.
PoolModel::Index PoolModel::find_space(uint32_t bin, uint64_t size) {
  const auto is_open = [&](Index index) {
    return blocks_[index].state == State::kFree || blocks_[index].state == State::kUnmapped;
  };
  // A failed request may have reserved an address range that the trace does not show. If the
  // recorded pages lie in no known range, they must be the start of that one.
  if (const std::set<Key>& holes = bins_[bin].unmapped;
      addresses_.recorded_pages() != 0 && !holes.empty()) {
    const Block& unseen = blocks_[holes.rbegin()->block];
    const auto holds_it = [&](const Key& hole) {
      const Block& block = blocks_[hole.block];
      return addresses_.recorded_pages() - block.base < settings_.expandable_range;
    };
    if (unseen.base == 0 && unseen.size >= size && std::ranges::none_of(holes, holds_it)) {
      return holes.rbegin()->block;
    }
  }
  for (const Key& hole : bins_[bin].unmapped) {
    const Index before = blocks_[hole.block].previous;
    const Index start = is_open(before) ? before : hole.block;
    uint64_t length = 0;
    for (Index index = start; length < size && is_open(index); index = blocks_[index].next) {
      length += blocks_[index].size;
    }
    if (length >= size) {
      return start;
    }
  }
  const Index range =
      add({.size = round_up(std::max(settings_.expandable_range, size), page_of(bin)),
           .rank = ++segments_made_,
           .bin = bin,
           .state = State::kUnmapped,
           .is_expandable = true});
  list(range);
  return range;
}

PoolModel::Index PoolModel::expand(uint32_t bin, uint64_t size, ReserveLimit& limit) {
  Index found = find_space(bin, size);
  while (blocks_[found].state == State::kUnmapped || blocks_[found].size < size) {
    const bool is_hole = blocks_[found].state == State::kUnmapped;
    const Index hole = is_hole ? found : blocks_[found].next;
    const uint64_t missing = size - (is_hole ? 0 : blocks_[found].size);
    const uint64_t pages = std::min(round_up(missing, page_of(bin)), blocks_[hole].size);
    if (!limit.by_segment && !limit.grants(reserved_ + pages)) {
      return 0;
    }
    unlist(hole);
    if (Block& range = blocks_[hole]; range.previous == 0 && range.next == 0) {
      range.base = addresses_.take_range();
      range.rank = settings_.prefers_oldest || range.base == 0 ? range.rank : range.base;
    }
    if (pages < blocks_[hole].size) {
      list(split(hole, pages));
    }
    reserved_ += pages;
    blocks_[hole].state = State::kFree;
    found = merge_neighbours(hole);
  }
  return found;
}

PoolModel::Index PoolModel::grow(uint32_t bin, uint64_t size, ReserveLimit& limit) {
  const uint64_t segment = settings_.segment_for(size);
  if ((limit.by_segment || !settings_.expandable) && !limit.grants(reserved_ + segment)) {
    return 0;
  }
  if (settings_.expandable) {
    return expand(bin, size, limit);
  }
  const uint64_t base = addresses_.take(segment);
  const Index index = add({.size = segment,
                           .rank = settings_.prefers_oldest ? ++segments_made_ : base,
                           .base = base,
                           .bin = bin,
                           .state = State::kFree});
  reserved_ += segment;
  list(index);
  return index;
}

// Gives the driver as much of a free block as it can take back.
void PoolModel::release(Index index) {
  const Block block = blocks_[index];
  if (block.is_expandable) {
    const uint64_t page = page_of(block.bin);
    const uint64_t start = round_up(block.offset, page);
    const uint64_t end = (block.offset + block.size) / page * page;
    if (start >= end) {
      return;
    }
    unlist(index);
    if (start > block.offset) {
      list(std::exchange(index, split(index, start - block.offset)));
    }
    if (blocks_[index].size > end - start) {
      list(split(index, end - start));
    }
    reserved_ -= end - start;
    blocks_[index].state = State::kUnmapped;
    index = merge_neighbours(index);
  }
  if (blocks_[index].previous == 0 && blocks_[index].next == 0) {
    unlist(index);
    blocks_[index].state = State::kUnused;
    spare_.push_back(index);
    if (!block.is_expandable) {
      reserved_ -= block.size;
      addresses_.give_back(block.base, block.size);
    }
  }
}

void PoolModel::release_all(Bin& bin) {
  for (const Key& key : std::vector<Key>(bin.free.rbegin(), bin.free.rend())) {
    release(key.block);
  }
}

// Releases one cached block that is large enough, or else several, from the largest down.
bool PoolModel::release_oversized(uint32_t bin, uint64_t size) {
  if (settings_.max_split == kUnlimited) {
    return false;
  }
  std::vector<Key> free(bins_[bin].free.rbegin(), bins_[bin].free.rend());
  std::erase_if(free, [&](const Key& key) { return blocks_[key.block].is_expandable; });
  const uint64_t wanted = std::max(size, settings_.max_split);
  if (const auto one = std::ranges::lower_bound(free, wanted, {}, &Key::size); one != free.end()) {
    release(one->block);
    return true;
  }
  uint64_t released = 0;
  for (auto key = free.rbegin();
       key != free.rend() && released < wanted && key->size >= settings_.max_split; ++key) {
    released += key->size;
    release(key->block);
  }
  return released >= wanted;
}

bool PoolModel::take(uint32_t slot, uint32_t cache, uint64_t request, ReserveLimit& limit) {
  const uint64_t size = settings_.block_for(request);
  const uint32_t bin = 2 * cache + (size > kMiB ? 1 : 0);
  Index index = find_cached(bin, size);
  index = index != 0 ? index : grow(bin, size, limit);
  if (index == 0 && release_oversized(bin, size)) {
    index = grow(bin, size, limit);
  }
  if (index == 0 && bins_[bin].may_empty_cache) {
    empty_cache();
    index = grow(bin, size, limit);
  }
  addresses_.end_request();
  if (index == 0) {
    return false;
  }
  unlist(index);
  if (settings_.splits(size, blocks_[index].size - size)) {
    list(split(index, size));
  }
  blocks_[index].state = State::kTaken;
  blocks_[index].slot = slot;
  slots_[slot] = index;
  allocated_ += blocks_[index].size;
  return true;
}

void PoolModel::defer(uint32_t slot) {
  if (Block& block = blocks_[slots_[slot]]; block.state == State::kTaken) {
    block.state = State::kDeferred;
    allocated_ -= block.size;
  }
}

void PoolModel::free(uint32_t slot) {
  defer(slot);
  if (const Index index = std::exchange(slots_[slot], 0); index != 0) {
    blocks_[index].state = State::kFree;
    merge_neighbours(index);
  }
}

void PoolModel::empty_cache() {
  for (const Block& block : blocks_) {
    if (block.state == State::kDeferred) {
      free(block.slot);
    }
  }
  for (Bin& bin : bins_) {
    if (bin.private_pool == 0 || abandoned_.contains(bin.private_pool)) {
      release_all(bin);
    }
  }
}

void PoolModel::abandon(uint64_t private_pool, bool release_now) {
  abandoned_.insert(private_pool);
  for (Bin& bin : bins_) {
    if (release_now && bin.private_pool == private_pool) {
      release_all(bin);
    }
  }
}

uint64_t PoolModel::address_of(uint32_t slot) const {
  return blocks_[slots_[slot]].base + blocks_[slots_[slot]].offset;
}

uint64_t PoolModel::fingerprint() const {
  std::vector<std::pair<uint64_t, Index>> segments;
  for (Index index = 1; index < blocks_.size(); ++index) {
    if (blocks_[index].state != State::kUnused && blocks_[index].previous == 0) {
      segments.emplace_back(blocks_[index].rank, index);
    }
  }
  std::ranges::sort(segments);
  uint64_t hash = mix(mix(abandoned_.size(), settings_.max_split), settings_.expandable ? 1 : 2);
  hash = mix(mix(hash, settings_.large_segment), settings_.max_unsplit_rounding);
  hash = std::accumulate(settings_.divisions.begin(), settings_.divisions.end(), hash, mix);
  for (const auto& [rank, first] : segments) {
    hash =
        mix(mix(hash, uint64_t{blocks_[first].bin} << 1 | (blocks_[first].is_expandable ? 1 : 0)),
            settings_.prefers_oldest ? 0 : blocks_[first].base);
    for (Index index = first; index != 0; index = blocks_[index].next) {
      const Block& block = blocks_[index];
      const bool is_named = block.state == State::kTaken || block.state == State::kDeferred;
      hash = mix(mix(hash, block.size),
                 uint64_t{is_named ? block.slot : 0} << 8 | static_cast<uint64_t>(block.state));
    }
  }
  return hash;
}

}  // namespace vramtap::tools
