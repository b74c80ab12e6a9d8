// Frames, tensors, processes and pools as a report names them. All results are printable.
#pragma once

#include <string>

#include "tools/output/text/words.h"
#include "tools/report/report.h"

namespace vramtap::tools {

// "model.py:88": from `directory`, the job's own, if the file lies there; else its last two parts.
std::string file_and_line(const Frame& frame, const std::string& directory);
std::string function_text(const Frame& frame);

// "[8, 256, 58, 128]", and "float32[8, 256, 58, 128]".
std::string shape_text(const pb::Shape& shape);
std::string tensor_text(const pb::Shape& shape);

// "float32[8, 256] for conv2d, at model.py:88 in Backbone.forward", or as much of it as is known.
std::string place_text(const Place* place, const pb::Shape* shape, const std::string& directory);

// A retainer's or a module's path.
inline std::string path_text(std::string_view path) { return excerpt(path, 160); }

// "python train.py --batch 8", or "dry run: python train.py".
std::string command_text(const pb::Process& process);
// " · rank 3 on node1" and " · pid 71". Each is empty if there is none.
std::string rank_suffix(const pb::Process& process);
std::string pid_suffix(const pb::Process& process);
// "18.3 s"; or for a snapshot that has no times, "entry 412".
std::string time_text(const Trace& trace, uint64_t time);
std::string length_text(const Trace& trace);
std::string_view why_no_footprint(const Trace& trace);

// " · rank 1 on node7", for a title. Empty if it has no rank.

// "exit 1", "running".
std::string end_text(const Trace& trace);

// "GPU 0"; "NVIDIA H100, 79.2 GiB", or nothing if unknown; and both together.
std::string device_number_text(const DeviceReport& report);
std::string card_text(const DeviceReport& report);
std::string device_text(const DeviceReport& report);

// "rank 1, pid 4121", and "rank 1, pid 4121, GPU 0".
std::string process_text(const Trace& trace);
std::string process_device_text(const DeviceReport& device);

// "PyTorch" for "pytorch".
std::string pool_text(std::string_view pool);

// "python train.py (pid 4121)".
std::string holder_text(const pb::Holder& holder);

}  // namespace vramtap::tools
