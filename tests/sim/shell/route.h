// How the shell reaches the driver. route_loaded.cpp and route_linked.cpp each implement this.
#pragma once

#include <cuda.h>

#include <string_view>
#include <type_traits>

namespace shell {

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define ENTRY(name, version, twin) std::add_pointer_t<decltype(::name)> name;
#include "shell/entry_points.def"
#undef ENTRY
};

// False for a route that this program does not have.
bool choose_route(std::string_view name);

// Finds every entry point by the chosen route. Does not call cuInit.
Driver load_driver();

// Loads and initialises the driver at first use: a script with no CUDA command never touches it.
inline const Driver& cuda() {
  static const Driver driver = [] {
    const Driver loaded = load_driver();
    loaded.cuInit(0);  // If this fails, so does each command, and says why.
    return loaded;
  }();
  return driver;
}

}  // namespace shell
