// The contents of device memory. No page stands behind a device address. What is known of small
// tensors is kept here, and everything else reads as zeros.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace null_device {

// Worst first. What is computed from several values has the least of their qualities.
enum class Quality : uint8_t {
  kMadeUp = 0,
  kPlausible = 1,  // a guess that is spread as real values are, such as a choice of experts
  kExact = 2,
};

// Larger writes are not kept.
inline constexpr size_t kMostValueBytes = size_t{64} << 20;

struct Values {
  std::shared_ptr<const std::byte> bytes;  // they never change
  Quality quality;
};

bool is_device_address(const void* address);

Quality quality_of(const void* address, size_t bytes);
Values read_values(const void* address, size_t bytes);
void copy_values_out(void* destination, const void* address, size_t bytes);

void write_values(const void* address, const void* source, size_t bytes, Quality quality);
void write_zeros(const void* address, size_t bytes);
void copy_values(const void* to, const void* from, size_t bytes, Quality at_best = Quality::kExact);
// Keeps the values, but no longer vouches for them.
void doubt_values(const void* address, size_t bytes);
void forget_values(const void* address, size_t bytes);

}  // namespace null_device
