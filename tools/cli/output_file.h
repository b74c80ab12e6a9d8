// A file that appears whole or not at all.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace vramtap::tools::cli {

class OutputFile {
 public:
  // "-" is stdout. All of these throw, with the cause.
  explicit OutputFile(const std::string& name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void finish();

 private:
  [[noreturn]] void fail() const;

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path draft_;  // empty if the target is written directly, as a pipe has to be
  std::FILE* file_ = nullptr;
};

}  // namespace vramtap::tools::cli
