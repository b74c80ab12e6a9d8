// A place is a stack together with what it means: whose line it is, and what it was doing.
#pragma once

#include <unordered_map>

#include "tools/attribute/frameworks/roles.h"

namespace vramtap::tools {

struct Place {
  Stack stack;
  Origin origin;
  Activity activity;
};

inline bool is_optimizers(const Place& place) {
  return place.activity.role == Role::kOptimizer || place.activity.role == Role::kOptimizerState;
}

class Places {
 public:
  Places(const Catalog& catalog, std::vector<std::string> own_packages)
      : catalog_(catalog),
        ownership_{catalog.process().executable(), std::move(own_packages),
                   own_folders_of(catalog.process())} {}

  // Each is worked out once, and lives as long as this object.
  const Place& at(uint32_t stack_id) {
    const auto [entry, is_new] = known_.try_emplace(stack_id);
    Place& place = entry->second;
    if (is_new) {
      place.stack = catalog_.stack(StackId{stack_id});
      place.origin = origin_of(place.stack, ownership_);
      place.activity = activities_.read(place.stack, place.origin);
    }
    return place;
  }

  [[nodiscard]] const Catalog& catalog() const { return catalog_; }

 private:
  const Catalog& catalog_;
  Ownership ownership_;
  ActivityReader activities_;
  std::unordered_map<uint32_t, Place> known_;
};

}  // namespace vramtap::tools
