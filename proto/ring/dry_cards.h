// The cards that a dry run can stand in for. docs/dry-run.md says where each row comes from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace vramtap {

// What a compute capability fixes, from the CUDA programming guide.
struct Architecture {
  int major;
  int minor;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_kib_per_multiprocessor;
};
inline constexpr Architecture kTuring{7, 5, 1024, 16, 64};
inline constexpr Architecture kAmpere{8, 0, 2048, 32, 164};
inline constexpr Architecture kSmallAmpere{8, 6, 1536, 16, 100};
inline constexpr Architecture kAda{8, 9, 1536, 24, 100};
inline constexpr Architecture kHopper{9, 0, 2048, 32, 228};
inline constexpr Architecture kBlackwell{10, 0, 2048, 32, 228};
inline constexpr Architecture kSmallBlackwell{12, 0, 1536, 24, 100};

struct DryCard {
  std::string_view name;  // as a user gives it
  const char* product;    // as CUDA gives it
  uint64_t bytes;         // what CUDA can use
  Architecture architecture;
  int multiprocessors;
  int cache_mib;
  bool is_measured = false;

  [[nodiscard]] constexpr uint64_t threads() const {
    return static_cast<uint64_t>(multiprocessors) * architecture.threads_per_multiprocessor;
  }
};

constexpr uint64_t mebibytes(uint64_t count) { return count << 20; }

inline constexpr DryCard kDryCards[] = {
    {"T4", "Tesla T4", mebibytes(14930), kTuring, 40, 4},
    {"L4", "NVIDIA L4", mebibytes(22478), kAda, 58, 48},
    {"A10", "NVIDIA A10", mebibytes(22508), kSmallAmpere, 72, 6},
    {"RTX 3090", "NVIDIA GeForce RTX 3090", mebibytes(24259), kSmallAmpere, 82, 6},
    {"RTX 4090", "NVIDIA GeForce RTX 4090", mebibytes(24210), kAda, 128, 72},
    {"RTX 5090", "NVIDIA GeForce RTX 5090", mebibytes(32110), kSmallBlackwell, 170, 96},
    {"A100", "NVIDIA A100-SXM4-80GB", mebibytes(81050), kAmpere, 108, 40},
    {"A100-40GB", "NVIDIA A100-SXM4-40GB", mebibytes(40326), kAmpere, 108, 40},
    {"H100", "NVIDIA H100 80GB HBM3", 85'017'493'504, kHopper, 132, 50, true},
    {"H200", "NVIDIA H200", 150'109'880'320, kHopper, 132, 60, true},
    {"B200", "NVIDIA B200", mebibytes(182630), kBlackwell, 148, 126},
};

// Null if no row has exactly this name.
constexpr const DryCard* find_dry_card(std::string_view name) {
  const DryCard* found = std::ranges::find(kDryCards, name, &DryCard::name);
  return found != std::end(kDryCards) ? found : nullptr;
}

// The default, and the model of a card that is given only by its size.
inline constexpr const DryCard& kDefaultDryCard = *find_dry_card("H100");

}  // namespace vramtap
