// The job's view of the file system: the real one, with its own changes laid over it.
//
// What the job writes at /a/b is stored at SCRATCH/files/a/b. A table says what shows at each path
// that it has changed, and a path without an entry follows the nearest folder that has one.
//
// To list, delete or rename real files, empty placeholders of the same type are put in the scratch
// folder. The kernel then does the work, and gives its usual errors. A placeholder is never opened
// for the job, because the table leads to the real file.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "interpose/null_device/guard/kept_paths.h"

namespace vramtap::guard {

// What the job finds at a path.
struct Place {
  std::string path;      // absolute, with no symlink before its last name
  std::string real;      // the real file that shows here; empty where the job's own does
  std::string location;  // what to give the kernel: `real`, or a path in the scratch folder
  struct stat status{};  // of `location`
  int error = 0;         // why there is no status

  [[nodiscard]] bool exists() const { return error == 0; }
  [[nodiscard]] bool is_own() const { return real.empty(); }
  [[nodiscard]] bool is_folder() const { return S_ISDIR(status.st_mode); }
  [[nodiscard]] bool is_file() const { return S_ISREG(status.st_mode); }
  [[nodiscard]] bool is_in_scratch() const { return location != real; }
};

class Overlay {
 public:
  struct Entry {
    std::string real;          // empty if the job has made, rewritten or deleted this path
    bool is_mirrored = false;  // a real folder that is listed from the scratch folder
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  // Makes the scratch folder in `temp_folder`.
  Overlay(const std::string& temp_folder, const KeptPaths& kept);
  Overlay(const Overlay&) = delete;
  Overlay& operator=(const Overlay&) = delete;
  ~Overlay() { discard(); }
  void discard();

  [[nodiscard]] Place at(std::string_view path) const;
  [[nodiscard]] Entry entry_at(std::string_view path) const;  // its own, or what it inherits
  [[nodiscard]] const Entries& entries() const { return entries_; }
  [[nodiscard]] const std::string& scratch() const { return scratch_; }
  [[nodiscard]] const std::string& root() const { return root_; }
  // The job's name for a path that the kernel reports.
  [[nodiscard]] std::string path_of(const std::string& location) const;

  // These three return a location in the scratch folder, for the job's own call to use.
  std::string prepare_new(const Place& place);
  std::string copy(const Place& file, uint64_t most_bytes = UINT64_MAX);
  std::string mirror(const Place& folder);

  // Gives each real file of the folder a placeholder.
  void fill(const Place& folder);
  // The tracer does these itself, so that no thread sees the table and the files disagree.
  void remove(const Place& place, int flags);
  void rename(const Place& from, const Place& to);
  // Renames a file into or out of a kept path.
  void move_across(const Place& from, const Place& to);
  // Makes the real folders that a kept path needs above it. So far only the job has seen them.
  void make_real(std::string_view folder);

 private:
  [[nodiscard]] std::string in_scratch(std::string_view path) const;
  std::string prepare_change_of_name(const Place& place);

  const KeptPaths& kept_;
  std::string scratch_;
  std::string root_;
  Entries entries_;
};

}  // namespace vramtap::guard
