#pragma once

#include <optional>
#include <stdexcept>

namespace vramtap::test {

// Fails the test if `optional` is empty. clang-tidy cannot see a check that is made by REQUIRE.
template <class Value>
Value value_of(const std::optional<Value>& optional) {
  if (!optional) {
    throw std::runtime_error("expected a value, but the optional is empty");
  }
  return *optional;
}

}  // namespace vramtap::test
