// The traced process, seen from outside: who it is, and how it ended.
#pragma once

#include <optional>
#include <string>

#include "proto/ring/layout.h"
#include "proto/trace/file.h"
#include "trace.pb.h"

namespace vramtap::collector {

class Job {
 public:
  // `folder` is the job's open folder in /proc. Unlike a pid, it can never refer to another
  // process.
  Job(const ring::Header& header, File folder);

  [[nodiscard]] pb::Process describe() const;

  // Returns how the process ended, if it has died or called exec.
  [[nodiscard]] std::optional<pb::End> check_for_end() const;

 private:
  [[nodiscard]] std::optional<std::string> read(const char* name) const;
  [[nodiscard]] std::string read_link(const std::string& name) const;
  [[nodiscard]] std::string live_thread() const;
  [[nodiscard]] bool has_unmapped_ring() const;
  [[nodiscard]] pb::End end_from_kernel() const;

  const ring::Header& header_;
  int pid_;
  std::string ring_name_;
  std::string ring_link_;
  File folder_;
  File pidfd_;
  bool has_proc_;
};

}  // namespace vramtap::collector
