#include "tools/output/text/names.h"

#include <cstring>
#include <filesystem>

#include "proto/ring/dry_cards.h"
#include "proto/ring/text.h"
#include "tools/attribute/frameworks/pools.h"

namespace vramtap::tools {

std::string file_and_line(const Frame& frame, const std::string& directory) {
  if (frame.file.empty()) {
    return printable(file_name(frame.module));
  }
  const std::filesystem::path file = std::filesystem::path(frame.file).lexically_normal();
  std::string name = file.is_absolute() ? file.lexically_relative(directory) : file;
  if (name.empty() || name.starts_with("..") || name.size() > 28) {
    name = (file.parent_path().filename() / file.filename()).string();
  }
  return excerpt(name, 60) + (frame.line != 0 ? format(":{}", frame.line) : "");
}

std::string function_text(const Frame& frame) { return excerpt(frame.function, 40); }

std::string shape_text(const pb::Shape& shape) {
  return format("[{}]", fmt::join(shape.sizes(), ", "));
}

std::string tensor_text(const pb::Shape& shape) {
  return printable(shape.dtype()) + shape_text(shape);
}

std::string place_text(const Place* place, const pb::Shape* shape, const std::string& directory) {
  std::string text = shape != nullptr ? tensor_text(*shape) : "";
  if (place == nullptr) {
    return text;
  }
  const Origin& origin = place->origin;
  const std::string& called =
      origin.op.empty() || !origin.asked_by.empty() ? origin.called : origin.op;
  if (!called.empty()) {
    text += (text.empty() ? "for " : " for ") + printable(called);
  }
  if (const std::optional<Frame> line = line_of(origin)) {
    text += format("{}at {} in {}", text.empty() ? "" : ", ", file_and_line(*line, directory),
                   function_text(*line));
  }
  if (origin.user && origin.library) {
    text += ", inside " + function_text(*origin.library);
  }
  return text;
}

std::string command_text(const pb::Process& process) {
  if (process.has_snapshot()) {
    return printable(process.snapshot().name());
  }
  std::string text;
  for (const std::string& word : process.command()) {
    text += text.empty() ? shell_word(file_name(word)) : " " + shell_word(word);
  }
  return dry_card_of(process).empty() ? text : "dry run: " + text;
}

std::string rank_suffix(const pb::Process& process) {
  const std::string host = process.has_snapshot() ? "" : " on " + printable(process.host());
  return process.has_rank() ? format(" · rank {}{}", process.rank(), host) : "";
}

std::string pid_suffix(const pb::Process& process) {
  return process.has_snapshot() ? "" : format(" · pid {}", process.pid());
}

std::string time_text(const Trace& trace, uint64_t time) {
  if (trace.has_times()) {
    return duration_text(time);
  }
  return trace.process().snapshot().entries() != 0 ? format("entry {}", time) : "the dump";
}

std::string length_text(const Trace& trace) {
  return trace.has_times() ? duration_text(trace.summary.time())
                           : count_text(trace.process().snapshot().entries(), "entry", "entries");
}

std::string_view why_no_footprint(const Trace& trace) {
  return trace.is_snapshot() ? "a snapshot does not have it" : "NVML did not show this process";
}

std::string end_text(const Trace& trace) {
  if (trace.is_snapshot()) {
    return "snapshot";
  }
  const pb::End& end = trace.summary.end();
  switch (end.how()) {
    case pb::End::EXIT:
      return format("exit {}", end.code());
    case pb::End::SIGNAL:
      return format("signal {} ({})", end.code(), strsignal(end.code()));
    case pb::End::EXEC:
      return "went on as another program";
    default:
      return trace.is_running() ? "running" : "end not seen";
  }
}

std::string device_number_text(const DeviceReport& report) {
  return report.card().has_index() ? format("GPU {}", report.card().index())
                                   : format("CUDA device {}", report.figures.ordinal());
}

std::string card_text(const DeviceReport& report) {
  const pb::Device& device = report.card();
  // The job was told the name of the card that stood in for that size.
  const bool is_only_a_size = report.dry != nullptr && find_dry_card(report.dry->card) == nullptr;
  const std::string name = is_only_a_size ? "a stand-in card" : printable(device.name());
  return name.empty() ? "" : name + ", " + bytes_text(device.total());
}

std::string device_text(const DeviceReport& report) {
  const std::string card = card_text(report);
  return device_number_text(report) + (card.empty() ? "" : "  " + card) +
         (report.card().limited() ? " (set by --limit)" : "");
}

std::string process_text(const Trace& trace) {
  const pb::Process& process = trace.process();
  if (trace.is_snapshot()) {
    return process.has_rank() ? format("rank {}", process.rank())
                              : cut_to(command_text(process), 56);
  }
  return (process.has_rank() ? format("rank {}, ", process.rank()) : "") +
         format("pid {}", process.pid());
}

std::string process_device_text(const DeviceReport& device) {
  return process_text(device.trace) + ", " + device_number_text(device);
}

std::string pool_text(std::string_view pool) { return printable(framework_of(pool).title); }

std::string holder_text(const pb::Holder& holder) {
  return holder.name().empty() ? format("pid {}", holder.pid())
                               : format("{} (pid {}{})", excerpt(holder.name(), 40), holder.pid(),
                                        holder.orphan() ? ", its parent has ended" : "");
}

}  // namespace vramtap::tools
