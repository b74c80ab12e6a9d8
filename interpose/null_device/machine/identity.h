// How a device is known to both CUDA and NVML. `device` is always CUDA's number.
#pragma once

#include <array>
#include <cstdio>
#include <string>

namespace null_device {

constexpr unsigned kFirstPciBus = 0x10;

inline std::array<unsigned char, 16> uuid_bytes(int device) {
  // Has leading zeros and bytes above 0x7f, which careless formatting gets wrong.
  std::array<unsigned char, 16> bytes = {0x51, 0x0a, 0xc0, 0x00, 0x01, 0x23, 0x45, 0x67,
                                         0x89, 0xab, 0xcd, 0xef, 0x00, 0xf0, 0x0d, 0x00};
  bytes[3] = bytes[15] = static_cast<unsigned char>(device);
  return bytes;
}

inline std::string uuid_text(int device) {
  const auto bytes = uuid_bytes(device);
  std::string text = "GPU";
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    char digits[4];
    std::snprintf(digits, sizeof digits, "%s%02x", starts_group ? "-" : "", bytes[i]);
    text += digits;
  }
  return text;
}

}  // namespace null_device
