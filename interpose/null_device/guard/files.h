// Paths, files and messages. A failure is thrown as std::system_error.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace vramtap::guard {

[[noreturn]] inline void fail(int error) {
  throw std::system_error(error, std::generic_category());
}

auto checked(auto result) {
  if (result < 0) {
    fail(errno);
  }
  return result;
}

class OpenFile {
 public:
  explicit OpenFile(int number) : number_(checked(number)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(number_); }
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

// These three take absolute paths without "." or "..". A folder is within itself.
bool is_within(std::string_view path, std::string_view folder);
std::string_view parent_of(std::string_view path);
std::string join(std::string_view folder, std::string_view name);

std::optional<struct stat> status_of(const std::string& path);  // of a symlink itself
std::string link_target(const std::string& path);               // empty if it cannot be read
std::map<std::string, mode_t> types_by_name(const std::string& folder);

inline bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Copying stops the whole job, and fills the disk that holds the scratch folder.
constexpr uint64_t kLargestCopy = uint64_t{4} << 30;

// Copies at most `bytes` of a file. False if that is more than kLargestCopy and the file system
// cannot share the blocks.
bool copy_contents(const std::string& from, const std::string& to, uint64_t bytes);
void copy_attributes(const struct stat& from, const std::string& to);

// Writes one line to stderr, with control characters escaped.
void say(std::string_view message);

}  // namespace vramtap::guard
