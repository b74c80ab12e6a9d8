// Reads C++ objects whose declarations this library does not have (Itanium ABI).
#pragma once

#include <cstddef>
#include <string_view>

namespace vramtap::interpose {

// libstdc++'s std::string, in the ABI from GCC 5 on.
struct CxxString {
  const char* data;
  size_t size;
  char own_characters[16];

  [[nodiscard]] std::string_view view() const { return {data, size}; }
};

inline const void* const* vtable_of(const void* object) {
  return *static_cast<const void* const* const*>(object);
}

// The mangled name of a type; empty if it was compiled without RTTI.
inline const char* type_name_in(const void* const* vtable) {
  const auto* type = static_cast<const char* const*>(vtable[-1]);
  if (type == nullptr) {
    return "";
  }
  return type[1][0] == '*' ? type[1] + 1 : type[1];  // GCC puts a * before a type local to one file
}

}  // namespace vramtap::interpose
