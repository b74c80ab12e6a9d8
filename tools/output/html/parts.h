// The page's data. scripts/types.js describes it.
#pragma once

#include <map>

#include "tools/compare/diff.h"
#include "tools/output/json/parts.h"

namespace vramtap::tools {

// Stacks as paths from a root, each step kept once.
class CallTree {
 public:
  // With two runs, a line is known by its text, and named as it was first seen.
  explicit CallTree(bool joins_moved_lines = false) : joins_moved_lines_(joins_moved_lines) {}

  // The user's own frames, then the library's function and the operator.
  uint32_t add_folded(const Place& place, const std::string& directory);
  uint32_t add_whole(const Place& place, const std::string& directory);
  // The steps of a retainer or a module. `if_empty` names a path that has none.
  uint32_t add_path(const std::vector<std::string>& steps, const char* if_empty);

  [[nodiscard]] Json json() const;

 private:
  enum class Owner : uint8_t { kUser, kLibrary, kNative };
  uint32_t step(uint32_t parent, const std::string& name, Owner owner);
  uint32_t step(uint32_t parent, const Frame& frame, Owner owner, const std::string& directory);

  bool joins_moved_lines_;
  std::map<Frame, std::string> frame_names_;
  std::map<std::string, uint32_t> names_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> nodes_;  // by parent and name; 0 is the root
  std::vector<uint32_t> flat_ = {0, 0, 0};
};

// {module, retainer}: what each changed by, as nodes of `tree`. Null if nothing has a path.
Json path_weights_json(const std::vector<PathChange>& modules,
                       const std::vector<PathChange>& retainers, CallTree& tree);

// {where, function, called}
Json line_json(const Place& place, const std::string& directory);

Json timeline_json(const DeviceReport& device, size_t shares, bool with_maps);
// Null if no remedy is offered. `shares` is how many devices the page has.
Json remedies_section_json(const DeviceReport& device, size_t shares);
Json summary_json(const DeviceReport& device);
Json changes_json(const PairDiff& pair);

}  // namespace vramtap::tools
