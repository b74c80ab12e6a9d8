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

// Whether the job needs a block at some instant.
enum class Usage : uint8_t {
  kUnknown,
  kInUse,
  kIdle,  // not used in this part of the job
  kDead,  // never used again
};

// A lifetime, and what is known about it.
struct Block : Lifetime {
  const Place* place = nullptr;
  const pb::Shape* shape = nullptr;  // null if unknown
  Category category = Category::kOther;
  const pb::Retainer* retainer = nullptr;  // null if unknown
  bool retainer_is_inferred = false;       // from other blocks of its stack
  std::string_view module;                 // the path of its torch.nn.Module; empty if unknown
  // In a snapshot, at its instant. In the stream, kDead if it was from `uses.unused_since` on.
  Usage usage = Usage::kUnknown;
  bool is_judged_by_rhythm =
      false;                       // the job was cut short, so its next use may only not have come
  const Place* used_at = nullptr;  // of `uses.stack`; null if no use was seen
};
using Blocks = std::vector<Block>;

// `last_phase` is the phase in which the trace ended.
Block attribute(const Lifetime& life, const pb::DeviceSummary& device, uint32_t last_phase,
                Places& places);

// What the censuses saw of a stack's blocks. Null if they saw none.
const pb::StackRetainer* stack_retainer_of(const pb::DeviceSummary& device, uint32_t stack);

// Where no census has said so, one block alone does not show a weight that was made outside any
// module.
void find_unmarked_parameters(Blocks& blocks);

// They add up to the allocated bytes. What a pool added to a request by rounding is "other".
struct Categories {
  std::array<uint64_t, std::size(kCategories)> bytes{};

  uint64_t operator[](Category category) const { return bytes[static_cast<size_t>(category)]; }
  void add(const Block& block);
  Categories& operator+=(const Categories& other);
  [[nodiscard]] uint64_t total() const;
  // Leaves out those that are empty.
  [[nodiscard]] std::vector<CategoryRow> largest_first() const;
};
Categories add_up(const Blocks& blocks);

// Equal for tensors of one shape and dtype; empty for null.
std::string shape_key(const pb::Shape* shape);

}  // namespace vramtap::tools
