// All that a Writer does to the disk. Every method throws trace::Error if that fails.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "proto/trace/file.h"
#include "trace.pb.h"

namespace vramtap::trace {

struct ByteRange {
  uint64_t offset;
  uint64_t size;
};

[[noreturn]] void fail_to_write(const std::filesystem::path& path, const std::string& cause);

class Output {
 public:
  // Makes HOST-PID-N.vtrace in `folder`, with the first N that is free, and holds a lock on it for
  // as long as it is open. Makes the folder too. The file appears with `start` in it.
  Output(const std::filesystem::path& folder, const pb::Process& process, std::string_view start);
  // For a file that has no name. It can only be appended to.
  Output(File file, std::string_view start);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  void append(std::string_view bytes) const { append_to(file_, bytes); }

  // Puts a copy of these ranges in the file's place. A reader that has it open keeps the old one.
  void keep_only(std::span<const ByteRange> ranges);

  // A full disk is not an error here, because the trace is complete without the live file.
  void replace_live(std::string_view bytes) const;
  void remove_live() const;

 private:
  void append_to(const File& file, std::string_view bytes) const;
  // Locks the draft, calls fill(), and gives the draft the trace's name.
  template <class Fill>
  void publish(File draft, Fill fill);

  std::filesystem::path path_;
  File file_;
};

}  // namespace vramtap::trace
