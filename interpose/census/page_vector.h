// An array that grows in pages of its own, so that a census leaves the job's heap as it was.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "interpose/process/system.h"

namespace vramtap::interpose {

template <class Item>
class PageVector {
 public:
  PageVector() = default;
  PageVector(const PageVector&) = delete;
  PageVector& operator=(const PageVector&) = delete;
  ~PageVector() {
    if (items_ != nullptr) {
      unmap_pages(items_, capacity_ * sizeof(Item));
    }
  }

  // Both return false if there is no memory. grow() adds zeros, unless pop() has been used.
  [[nodiscard]] bool grow(size_t count) {
    if (size_ + count > capacity_ && !reserve(std::max(2 * capacity_, size_ + count))) {
      return false;
    }
    size_ += count;
    return true;
  }
  bool push(const Item& item) {
    const bool has_room = grow(1);
    if (has_room) {
      items_[size_ - 1] = item;
    }
    return has_room;
  }
  Item pop() { return items_[--size_]; }

  Item& operator[](size_t index) { return items_[index]; }
  const Item& operator[](size_t index) const { return items_[index]; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(size_); }
  [[nodiscard]] std::span<Item> items() const { return {items_, size_}; }

 private:
  [[gnu::noinline]] bool reserve(size_t count) {
    constexpr size_t kGranule = size_t{1} << 16;
    constexpr size_t kHugePage = size_t{2} << 20;
    count = (count + kGranule - 1) / kGranule * kGranule;
    const long pages = items_ == nullptr ? reinterpret_cast<long>(map_pages(count * sizeof(Item)))
                                         : system_call(SYS_mremap, items_, capacity_ * sizeof(Item),
                                                       count * sizeof(Item), MREMAP_MAYMOVE);
    if (pages <= 0) {
      return false;
    }
    items_ = reinterpret_cast<Item*>(pages);
    capacity_ = count;
    if (count * sizeof(Item) >= kHugePage) {  // a walk is bound by misses of the cache and the TLB
      system_call(SYS_madvise, pages, count * sizeof(Item), MADV_HUGEPAGE);
    }
    return true;
  }

  Item* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace vramtap::interpose
