// Device bytes that this process holds. Every byte in NVML's figure belongs to one Charge.
#pragma once

#include <cstdint>
#include <utility>

namespace null_device {

// Stands in for a device number when the memory is on the host.
constexpr int kHost = -1;

class Charge {
 public:
  Charge() = default;
  explicit Charge(int device) : device_(device) {}
  ~Charge() { set(0); }
  Charge(Charge&& other) noexcept
      : device_(other.device_), bytes_(std::exchange(other.bytes_, 0)), payer_(other.payer_) {}

  // False, with nothing changed, when the device has no room.
  [[nodiscard]] bool resize(uint64_t bytes);
  // Does not ask whether there is room.
  void set(uint64_t bytes);

  uint64_t bytes() const { return bytes_; }

 private:
  // Leaves out what a forked child inherited, which is still charged to its parent.
  uint64_t charged_to_this_process() const;

  int device_ = kHost;
  uint64_t bytes_ = 0;
  int payer_ = 0;
};

// What all living processes together have left free.
uint64_t free_bytes(int device);

}  // namespace null_device
