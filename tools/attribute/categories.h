// Blocks, each with the place that made it and what it is for.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "tools/attribute/places.h"
#include "tools/load/lifetime.h"

namespace vramtap::tools {

enum class Category : uint8_t {
#define CATEGORY(enumerator, name, meaning) enumerator,
#include "tools/attribute/categories.def"
#undef CATEGORY
};

struct CategoryRow {
  Category category;
  std::string_view name;
  std::string_view meaning;
};
inline constexpr CategoryRow kCategories[] = {
#define CATEGORY(enumerator, name, meaning) {Category::enumerator, name, meaning},
#include "tools/attribute/categories.def"
#undef CATEGORY
};
constexpr std::string_view name_of(Category category) {
  return kCategories[static_cast<size_t>(category)].name;
}

// A lifetime, and what is known about it.
struct Block : Lifetime {
  const Place* place = nullptr;
  const pb::Shape* shape = nullptr;  // null if unknown
  Category category = Category::kOther;
};
using Blocks = std::vector<Block>;

// `last_phase` is the phase in which the trace ended. One block alone does not show weights that
// were made outside any module; blocks_of() finds those too.
Block attribute(const Lifetime& life, uint32_t last_phase, Places& places);
// In order of address.
Blocks blocks_of(const pb::Snapshot& snapshot, uint32_t last_phase, Places& places);

// They add up to the allocated bytes. What a pool added to a request by rounding is "other".
struct Categories {
  std::array<uint64_t, std::size(kCategories)> bytes{};

  uint64_t operator[](Category category) const { return bytes[static_cast<size_t>(category)]; }
  [[nodiscard]] uint64_t total() const;
  // Leaves out those that are empty.
  [[nodiscard]] std::vector<CategoryRow> largest_first() const;
};
Categories add_up(const Blocks& blocks);

// Equal for tensors of one shape and dtype; empty for null.
std::string shape_key(const pb::Shape* shape);

}  // namespace vramtap::tools
