#include "shell/route.h"

namespace shell {

bool choose_route(std::string_view name) { return name == "linked"; }

Driver load_driver() {
  return {
#define ENTRY(name, version, twin) &::name,
#include "shell/entry_points.def"
#undef ENTRY
  };
}

}  // namespace shell
