// The accounts of a stream-ordered pool, or of a device's graph memory. It never fragments.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "interpose/null_device/driver/address_space.h"
#include "interpose/null_device/driver/charge.h"
#include "interpose/null_device/machine/settings.h"

namespace null_device {

struct Pool {
  static constexpr uint64_t kStep = 32 * kMiB;

  explicit Pool(int location) : device(location), reserved(location) {}

  // Grows until `bytes` more are available.
  bool make_room(uint64_t bytes) {
    const uint64_t needed = round_up(used + bytes, kStep);
    if (needed > reserved.bytes() && !reserved.resize(needed)) {
      return false;
    }
    reserved_high = std::max(reserved_high, reserved.bytes());
    return true;
  }

  void trim(uint64_t keep) {
    keep = round_up(std::max(used, std::min(keep, reserved.bytes())), kStep);
    if (keep < reserved.bytes()) {
      reserved.set(keep);
    }
  }

  int device;
  Charge reserved;
  CUmemoryPool handle = nullptr;
  bool is_managed = false;
  uint64_t used = 0;
  uint64_t used_high = 0;
  uint64_t reserved_high = 0;
  uint64_t release_threshold = 0;
};

// Bytes in use in a pool. They keep a destroyed pool alive.
class PoolUse {
 public:
  PoolUse() = default;
  PoolUse(std::shared_ptr<Pool> pool, uint64_t bytes) : pool_(std::move(pool)), bytes_(bytes) {
    pool_->used += bytes_;
    pool_->used_high = std::max(pool_->used_high, pool_->used);
  }
  PoolUse(PoolUse&&) noexcept = default;
  ~PoolUse() {
    if (pool_) {
      pool_->used -= bytes_;
    }
  }

  bool is_managed() const { return pool_ && pool_->is_managed; }
  CUmemoryPool handle() const { return pool_ ? pool_->handle : nullptr; }

 private:
  std::shared_ptr<Pool> pool_;
  uint64_t bytes_ = 0;
};

}  // namespace null_device
