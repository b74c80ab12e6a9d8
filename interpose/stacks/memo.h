// A table from 64-bit keys to 64-bit values that is read without a lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>

#include "interpose/process/system.h"

namespace vramtap::interpose {

// All zeros is a valid empty Memo. A full one is cleared, which bounds its memory, so any entry may
// be forgotten.
class Memo {
 public:
  // Zero if the key is not there. Keys must be well mixed and not zero.
  [[nodiscard]] uint64_t find(uint64_t key) const {
    const Table* table = table_.load(std::memory_order_acquire);
    if (table == nullptr) {
      return 0;
    }
    // At most half of the entries are in use, so the search always reaches an empty one.
    for (uint64_t index = key;; ++index) {
      const Entry& entry = table->entries()[index & table->mask];
      // Pairs with the release in put(): a key is written after its value.
      const uint64_t found = entry.key.load(std::memory_order_acquire);
      if (found == key) {
        const uint64_t value = entry.value.load(std::memory_order_acquire);
        return entry.key.load(std::memory_order_relaxed) == key ? value : 0;
      }
      if (found == 0) {
        return 0;
      }
    }
  }

  void remember(uint64_t key, uint64_t value);

 private:
  struct Entry {
    std::atomic<uint64_t> key;
    std::atomic<uint64_t> value;
  };
  struct Table {
    uint64_t mask;
    uint64_t taken;
    Entry* entries() { return reinterpret_cast<Entry*>(this + 1); }
    [[nodiscard]] const Entry* entries() const { return reinterpret_cast<const Entry*>(this + 1); }
  };

  static void put(Table& table, uint64_t key, uint64_t value);
  Table* make_room();

  std::atomic<Table*> table_;
  SpinLock lock_;
};

// Mixes a word into a key. Different words give different keys.
constexpr uint64_t key_for_word(uint64_t word) {
  word *= 0x9e3779b97f4a7c15;
  return word ^ (word >> 32);
}

// Two different inputs get one key with a chance of about 2^-63.
class Hash {
 public:
  Hash& add(uint64_t first, uint64_t second = 0) {
    state_ = folded_product(first ^ state_ ^ 0xa0761d6478bd642f, second ^ 0xe7037ed1a0b428db);
    return *this;
  }

  Hash& add(std::span<const std::byte> bytes) {
    add(bytes.size());
    uint64_t words[2];
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it does count bytes
    for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
      std::memcpy(words, bytes.data(), sizeof words);
      add(words[0], words[1]);
    }
    words[0] = words[1] = 0;
    if (!bytes.empty()) {
      std::memcpy(words, bytes.data(), bytes.size());
    }
    return add(words[0], words[1]);
  }

  [[nodiscard]] uint64_t key() const { return key_for_word(state_) | (uint64_t{1} << 63); }

 private:
  uint64_t state_ = 0;
};

}  // namespace vramtap::interpose
