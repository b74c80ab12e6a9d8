// What a fuzz target consists of, and what all of them need.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace vramtap::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)(const std::vector<std::filesystem::path>& traces);
  void (*run)(std::string_view input);
  bool takes_protobuf = false;
  std::string_view extension = ".vtrace";  // of the fixtures that `seeds` is given
};

extern const Target kCensus;
extern const Target kPythonCode;
extern const Target kRing;
extern const Target kSnapshot;
extern const Target kTrace;

// Aborts unless `holds`, which makes libFuzzer keep the input.
void insist(bool holds, std::string_view what);

std::string contents_of(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, std::string_view contents);

template <class Plain>
std::string plain_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace vramtap::fuzz
