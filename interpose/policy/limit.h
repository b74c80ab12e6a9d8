// --limit makes the process see a card of the given size that it has to itself. With no limit,
// every request is granted and no figure changes.
#pragma once

#include "proto/ring/event.h"

namespace vramtap::interpose::policy {

uint64_t limited_total(uint64_t total);
uint64_t limited_free(DeviceOrdinal device, uint64_t free);

// Reserves room under the limit for one request. Other threads cannot take that room while this
// object lives.
class Grant {
 public:
  Grant(DeviceOrdinal device, uint64_t bytes, bool from_pool = false);
  Grant(const Grant&) = delete;
  Grant& operator=(const Grant&) = delete;
  ~Grant();

  explicit operator bool() const { return is_granted_; }

 private:
  DeviceOrdinal device_;
  uint64_t in_flight_ = 0;
  bool is_granted_ = true;
};

}  // namespace vramtap::interpose::policy
