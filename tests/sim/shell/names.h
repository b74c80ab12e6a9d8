// The addresses and handles that a script has named. A name outlives what it stands for, so that a
// script can free something twice.
#pragma once

#include <cstdint>
#include <string>

namespace shell {

struct NamedValue {
  uint64_t value;
  uint64_t size;
};

void remember(const std::string& name, NamedValue named);
// Ends the program for an unknown name.
NamedValue value_named(const std::string& name);

// Calls `make` with a place to put a Value, and stores the result under the name. The value is 0 if
// `make` fails.
template <class Value, class Make>
auto define(const std::string& name, Make make, uint64_t size = 0) {
  Value value{};
  const auto status = make(&value);
  remember(name, {uint64_t(value), size});
  return status;
}

template <class Value = uint64_t>
Value named(const std::string& name) {
  return Value(value_named(name).value);
}

}  // namespace shell
