#include "interpose/stacks/memo.h"

#include <mutex>

#include "interpose/process/per_process.h"

namespace vramtap::interpose {
namespace {

constexpr uint64_t kFirstEntries = uint64_t{1} << 12;
constexpr uint64_t kMostEntries = uint64_t{1} << 18;  // 4 MiB

}  // namespace

void Memo::remember(uint64_t key, uint64_t value) {
  const std::lock_guard hold(lock_);
  if (Table* table = make_room()) {
    put(*table, key, value);
  }
}

void Memo::put(Table& table, uint64_t key, uint64_t value) {
  for (uint64_t index = key;; ++index) {
    Entry& entry = table.entries()[index & table.mask];
    if (entry.key == key || entry.key == 0) {
      table.taken += entry.key == 0 ? 1 : 0;
      entry.value.store(value, std::memory_order_release);
      entry.key.store(key, std::memory_order_release);
      return;
    }
  }
}

Memo::Table* Memo::make_room() {
  Table* old = table_;
  if (old != nullptr && old->taken < old->mask / 2) {
    return old;
  }
  const std::span<Entry> known(old != nullptr ? old->entries() : nullptr,
                               old != nullptr ? old->mask + 1 : 0);
  if (known.size() == kMostEntries) {
    for (Entry& entry : known) {
      entry.key = 0;
    }
    old->taken = 0;
    return old;
  }
  const uint64_t count = old != nullptr ? known.size() * 4 : kFirstEntries;
  auto* table = static_cast<Table*>(map_in_huge_page(sizeof(Table) + count * sizeof(Entry)));
  if (table == nullptr) {
    return nullptr;
  }
  table->mask = count - 1;
  for (const Entry& entry : known) {
    if (entry.key != 0) {
      put(*table, entry.key, entry.value);
    }
  }
  // The old table stays mapped: another thread may be reading it.
  table_.store(table, std::memory_order_release);
  return table;
}

}  // namespace vramtap::interpose
