// Reads the SIM_* variables, which README.md lists.
#pragma once

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace sim {

// A mistyped setting would otherwise let a test pass without testing anything.
[[noreturn]] inline void reject(const char* name) {
  std::fprintf(stderr, "simulated driver: bad value in %s\n", name);
  _exit(2);
}

inline std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

template <class Number>
Number parse(const char* name, std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) {
    reject(name);
  }
  return value;
}

template <class Number>
Number number(const char* name, Number fallback) {
  const std::string_view text = variable(name);
  return text.empty() ? fallback : parse<Number>(name, text);
}

inline std::string path(const char* name) {
  const std::string_view text = variable(name);
  return text.empty() ? "" : std::filesystem::absolute(text).string();
}

}  // namespace sim
