#include "tools/render/names.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "proto/ring/text.h"
#include "tools/render/words.h"

namespace vramtap::render {

std::string file_and_line(const analysis::Frame& frame, const std::string& directory) {
  if (frame.file.empty()) {
    return printable(file_name(frame.module));
  }
  const std::filesystem::path file = std::filesystem::path(frame.file).lexically_normal();
  std::string name = file.is_absolute() ? file.lexically_relative(directory) : file;
  if (name.empty() || name.starts_with("..") || name.size() > 28) {
    name = (file.parent_path().filename() / file.filename()).string();
  }
  return cut_to(printable(name), 60) + (frame.line != 0 ? fmt::format(":{}", frame.line) : "");
}

std::string function_text(const analysis::Frame& frame) {
  return cut_to(printable(frame.function), 40);
}

std::string tensor_text(const pb::Shape& shape) {
  return fmt::format("{}[{}]", printable(shape.dtype()), fmt::join(shape.sizes(), ", "));
}

std::string place_text(const analysis::Place* place, const pb::Shape* shape,
                       const std::string& directory) {
  std::string text = shape != nullptr ? tensor_text(*shape) : "";
  if (place == nullptr) {
    return text;
  }
  const analysis::Line line = analysis::line_of(place->origin);
  const analysis::Origin& origin = place->origin;
  const std::string& called =
      origin.op.empty() || !origin.asked_by.empty() ? line.called : origin.op;
  if (!called.empty()) {
    text += (text.empty() ? "for " : " for ") + printable(called);
  }
  if (line.frame) {
    text += fmt::format("{}at {} in {}", text.empty() ? "" : ", ",
                        file_and_line(*line.frame, directory), function_text(*line.frame));
  }
  if (origin.user && origin.library) {
    text += ", inside " + function_text(*origin.library);
  }
  return text;
}

std::string pool_text(std::string_view pool) {
  const std::map<std::string_view, const char*> names = {{"pytorch", "PyTorch"},
                                                         {"cupy", "CuPy"},
                                                         {"xla", "JAX (XLA)"},
                                                         {"tensorflow", "TensorFlow"},
                                                         {"cuda_async", "cudaMallocAsync"},
                                                         {"cuda_graph", "CUDA graph memory"}};
  return names.contains(pool) ? names.at(pool) : printable(pool);
}

std::string holder_text(const pb::Holder& holder) {
  return holder.name().empty()
             ? fmt::format("pid {}", holder.pid())
             : fmt::format("{} (pid {}{})", cut_to(printable(holder.name()), 40), holder.pid(),
                           holder.orphan() ? ", its parent has ended" : "");
}

}  // namespace vramtap::render
