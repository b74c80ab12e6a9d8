#include <algorithm>

#include "proto/trace/limits.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {

std::vector<std::string> warnings_of(const Trace& trace) {
  const pb::Summary& summary = trace.summary;
  std::vector<std::string> warnings;
  const auto warn_if = [&](bool holds, const std::string& sentence) {
    if (holds) {
      warnings.push_back(sentence);
    }
  };
  const pb::SnapshotFile& snapshot = trace.process().snapshot();
  warn_if(trace.is_snapshot(),
          "A snapshot lacks variables, modules, shapes, last uses, the lines behind backward, and "
          "all memory outside PyTorch's pool. Tracing the job with vramtap run adds those.");
  warn_if(snapshot.begins_late() && snapshot.entries() == 0,
          "This one has no history, so it shows only the moment of its dump. The job's peaks may "
          "have been higher.");
  warn_if(snapshot.begins_late() && snapshot.entries() != 0,
          "Its recording began late, or was cut by max_entries. Earlier peaks may have been "
          "higher, and older blocks may have no line.");
  warn_if(snapshot.is_inconsistent(),
          "Its entries do not add up to its final state, as when skip_actions is set. The figures "
          "at the dump are PyTorch's own, and all earlier ones are estimates. No cause or leak is "
          "looked for.");
  warn_if(snapshot.has_unknown_settings() && !snapshot.is_inconsistent(),
          "The allocator had settings that the file does not tell, so the sizes of freed blocks "
          "are estimates.");
  warn_if(trace.is_snapshot() && !snapshot.has_frames(),
          "It has no stacks. torch.cuda.memory._record_memory_history() records them.");
  const trace::Damage damage = trace.damage.value_or(trace::Damage{});
  warn_if(
      trace.damage.has_value(),
      format(
          "Incomplete: the file is {} at byte {}. These figures cover only the time before that.",
          damage.cut ? "cut" : "damaged", damage.offset));
  warn_if(!trace.damage && !trace.is_closed(),
          trace.is_running()
              ? "Incomplete: the process is still running. These are its figures so far."
              : "Incomplete: the trace has no closing record. Its collector was killed, its disk "
                "was full, or it was copied early. These figures cover only the time before that.");
  warn_if(trace.has_gap(), format("Incomplete: {} events were lost while the collector was stopped "
                                  "or stuck. Any figure may be wrong from then on.",
                                  summary.lost_events()));
  warn_if(!trace.has_gap() && summary.unmatched_frees() != 0,
          count_text(summary.unmatched_frees(), "address was", "addresses were") +
              " freed with no allocation seen. Some code reaches the driver past vramtap, as "
              "RTLD_DEEPBIND does; its memory shows only as overhead.");
  warn_if(!trace.has_gap() && summary.unseen_frees() != 0,
          "Some code frees memory past vramtap, as RTLD_DEEPBIND does. It counts as allocated "
          "until its address is used again.");
  warn_if(std::ranges::any_of(summary.devices(), has_unexplained_footprint),
          "No allocation was seen, yet the footprint is more than a context takes. Some code may "
          "reach the driver past vramtap, as RTLD_DEEPBIND does.");
  warn_if(summary.thinned(),
          format("The trace reached its size limit (--max-size), so the events {} were counted but "
                 "not kept.",
                 trace.lacks_events_at(UINT64_MAX)
                     ? "at its end"
                     : format("from {} to {}", duration_text(summary.left_out_from()),
                              duration_text(summary.left_out_to()))));
  warn_if(
      summary.regions_left_out() != 0,
      format("{} regions are not listed: a trace keeps {} names, and follows 1024 regions at once.",
             summary.regions_left_out(), trace::kMaxRegions));
  warnings.insert(warnings.end(), trace.catalog.notes().begin(), trace.catalog.notes().end());
  return warnings;
}

}  // namespace vramtap::tools
