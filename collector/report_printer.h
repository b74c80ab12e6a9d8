// Prints on stderr by running `vramtap report`, so that there is one renderer.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "proto/ring/run_folder.h"
#include "trace.pb.h"

namespace vramtap::collector {

class ReportPrinter {
 public:
  ReportPrinter(std::filesystem::path trace, const pb::Process& process);

  // Servers and notebooks keep running after an OOM, so the first OOM is explained at once. This is
  // false while an attempt is running, and stays false once an attempt has printed a verdict.
  bool wants_verdict();
  // Starts the report and does not wait for it. It prints nothing if the failures so far were only
  // probes.
  void start_verdict();

  // Of many ranks, only rank 0 and those that fail print. Under `vramtap run`, that command prints
  // in their place.
  void print_summary(const pb::Summary& summary);

 private:
  // False if there is no `vramtap run` that will read the entry.
  bool tell_run(ListEntry entry) const;
  [[nodiscard]] bool is_whole_run(const pb::End& end) const;
  [[nodiscard]] pid_t start_report(const char* option) const;
  void reap(int options);

  std::filesystem::path trace_;
  pid_t parent_;
  bool is_first_rank_;
  pid_t child_ = 0;
  bool verdict_given_ = false;
};

}  // namespace vramtap::collector
