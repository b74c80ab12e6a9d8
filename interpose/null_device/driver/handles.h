// Objects of one kind behind opaque handles. The lowest free handle is always the next one given.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "interpose/null_device/driver/address_space.h"

namespace null_device {

template <class Handle, class Object>
class Handles {
 public:
  // Each `kind` has handles of its own, so a handle of the wrong kind is never valid.
  explicit Handles(uint64_t kind) : values_(kind << 32, uint64_t{1} << 32) {}

  Handle add(std::shared_ptr<Object> object) {
    std::shared_ptr<AddressRange> value = values_.take(kSpacing, kSpacing);
    const auto handle = Handle(value->start());
    entries_[handle] = {std::move(value), std::move(object)};
    return handle;
  }

  Handle add(Object object) { return add(std::make_shared<Object>(std::move(object))); }

  std::shared_ptr<Object> find(Handle handle) const {
    const auto entry = entries_.find(handle);
    return entry != entries_.end() ? entry->second.object : nullptr;
  }

  bool erase(Handle handle) { return entries_.erase(handle) != 0; }

  template <class Predicate>
  void erase_if(Predicate matches) {
    std::erase_if(entries_, [&](const auto& entry) { return matches(*entry.second.object); });
  }

  template <class Visitor>
  void for_each(Visitor visit) {
    for (auto& [handle, entry] : entries_) {
      visit(*entry.object);
    }
  }

 private:
  static constexpr uint64_t kSpacing = 64;  // Real handles are pointers to aligned objects.

  struct Entry {
    std::shared_ptr<AddressRange> value;
    std::shared_ptr<Object> object;
  };

  AddressSpace values_;
  std::map<Handle, Entry> entries_;
};

}  // namespace null_device
