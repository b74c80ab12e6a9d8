#include "collector/symbols/source_lines.h"

#include <cctype>
#include <filesystem>
#include <fstream>

namespace vramtap::collector {
namespace {

constexpr uintmax_t kLargestSource = 4 << 20;

// FNV-1a, folded to 16 bits. Never change it: traces from different releases are compared.
uint16_t digest_of(const std::string& text) {
  uint32_t hash = 2166136261;
  bool is_blank = true;
  for (const unsigned char letter : text) {
    if (std::isspace(letter) == 0) {
      hash = (hash ^ letter) * 16777619;
      is_blank = false;
    }
  }
  return is_blank ? 0 : static_cast<uint16_t>(hash % UINT16_MAX + 1);
}

std::vector<uint16_t> digests_of(const std::filesystem::path& file) {
  std::vector<uint16_t> digests;
  // file_size() fails for anything but a regular file, so a script that came through a pipe is not
  // read again.
  std::error_code error;
  if (!file.is_absolute() || std::filesystem::file_size(file, error) > kLargestSource) {
    return digests;
  }
  std::ifstream stream(file);
  for (std::string text; std::getline(stream, text);) {
    digests.push_back(digest_of(text));
  }
  return digests;
}

}  // namespace

uint16_t SourceLines::digest(const std::string& file, uint32_t line) {
  const auto [entry, is_new] = files_.try_emplace(file);
  if (is_new) {
    entry->second = digests_of(file);
  }
  return line != 0 && line <= entry->second.size() ? entry->second[line - 1] : 0;
}

}  // namespace vramtap::collector
