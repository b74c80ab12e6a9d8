// The versions of the Python packages whose code is on a stack, from their files alone.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace vramtap::collector {

struct Package {
  std::string name;  // as it is imported
  std::string version;
};

class Packages {
 public:
  // Returns the package that `file` belongs to, the first time that package is seen and only if its
  // version can be found.
  std::optional<Package> discover(const std::string& file);

 private:
  std::set<std::string> seen_;
};

}  // namespace vramtap::collector
