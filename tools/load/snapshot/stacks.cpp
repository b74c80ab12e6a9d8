#include "tools/load/snapshot/stacks.h"

#include <algorithm>

#include "proto/ring/text.h"
#include "proto/trace/cxx_name.h"
#include "proto/trace/limits.h"

namespace vramtap::tools {
namespace {

// No key tells the two apart. A native frame has no file, or its source file, or its library with
// an offset for a line. A script with no extension, such as a launcher, is told by its names.
bool is_python_frame(std::string_view file, int64_t line, std::string_view function) {
  const std::string_view name = file_name(file);
  if (name.ends_with(".py") || name.ends_with(".ipynb") || file.starts_with('<') ||
      function == "<module>") {
    return true;
  }
  return line > 0 && !name.empty() && name.find('.') == std::string_view::npos &&
         !name.starts_with("python") && file.find("/include/") == std::string_view::npos &&
         !function.empty() &&
         function.substr(0, 100).find_first_of(":(?") == std::string_view::npos;
}

bool is_library(std::string_view file) {
  return file.ends_with(".so") || file.find(".so.") != std::string_view::npos;
}

bool gathers_the_stack(std::string_view function) {
  return function.starts_with("torch::unwind::") ||
         function.starts_with("torch::CapturedTraceback::") ||
         function.starts_with("torch::cuda::gather");
}

bool is_in_autograds_engine(std::string_view function) {
  return function == "_engine_run_backward" ||
         function.starts_with("torch::autograd::Engine::evaluate_function") ||
         function.starts_with("torch::autograd::Engine::thread_main");
}

// "MmBackward0" for torch::autograd::generated::MmBackward0::apply; empty for other functions.
std::string node_run_by(std::string_view function) {
  constexpr std::string_view kMethod = "::apply";
  if (!function.starts_with("torch::autograd::") || !function.ends_with(kMethod)) {
    return "";
  }
  function.remove_suffix(kMethod.size());
  return std::string(function.substr(function.rfind(':') + 1));
}

ThreadKind thread_that_starts_in(std::string_view function) {
  return function == "<module>" || function == "_run_module_as_main" ? ThreadKind::kMain
         : function.ends_with("_bootstrap")                          ? ThreadKind::kOtherPython
                                                                     : ThreadKind::kCallback;
}

}  // namespace

uint32_t SnapshotStacks::id_of(std::string text) {
  if (text.empty() || text == "??") {
    return 0;
  }
  text.resize(std::min(text.size(), trace::kMaxTextBytes));
  const auto [known, is_new] = strings_.try_emplace(text, strings_.size() + 1);
  if (is_new) {
    pb::String& added = *definitions_.add_strings();
    added.set_id(known->second);
    added.set_text(std::move(text));
  }
  return known->second;
}

uint32_t SnapshotStacks::id_of(const PickleData& data, PickleValue value, TextKind kind) {
  const std::string_view text = data.text(value).substr(0, 4 * trace::kMaxTextBytes);
  if (text.empty()) {
    return 0;
  }
  const auto [known, is_new] =
      texts_.try_emplace(uint64_t{value.index()} << 2 | static_cast<uint64_t>(kind));
  if (is_new) {
    std::string own = kind == TextKind::kNativeFunction ? short_cxx_name(text) : std::string(text);
    if (kind == TextKind::kFile && !own.starts_with('/')) {  // from Windows
      std::ranges::replace(own, '\\', '/');
    }
    known->second = id_of(std::move(own));
  }
  return known->second;
}

std::string_view SnapshotStacks::text_of(uint32_t id) const {
  return id != 0 ? std::string_view(definitions_.strings(static_cast<int>(id - 1)).text()) : "";
}

const SnapshotStacks::KnownFrame& SnapshotStacks::frame_for(PickleData& data, PickleValue frame) {
  const auto [entry, is_new] = frames_.try_emplace(frame.is_container() ? frame.index() + 1 : 0);
  KnownFrame& known = entry->second;
  if (!is_new) {
    return known;
  }
  const PickleData::Dict fields = data.dict(frame);
  const auto line = std::clamp<int64_t>(fields.integer("line").value_or(0), 0, UINT32_MAX);
  const uint32_t file = id_of(data, fields["filename"], TextKind::kFile);
  known.is_python = is_python_frame(text_of(file), line, data.text(fields["name"]));
  const uint32_t name =
      id_of(data, fields["name"],
            known.is_python ? TextKind::kPythonFunction : TextKind::kNativeFunction);
  if ((file == 0 && name == 0) || gathers_the_stack(text_of(name))) {
    return known;
  }
  known.if_outermost = thread_that_starts_in(text_of(name));
  known.is_autograds = is_in_autograds_engine(text_of(name));
  known.node = id_of(node_run_by(text_of(name)));
  const auto [location, is_added] =
      locations_.try_emplace({file, name, line}, locations_.size() + 1);
  known.location = location->second;
  if (is_added) {
    pb::Location& added = *definitions_.add_locations();
    added.set_id(known.location);
    added.set_python(known.is_python);
    pb::Frame& source = *added.add_frames();
    source.set_function(name);
    if (!known.is_python && is_library(text_of(file))) {
      added.set_module(file);
    } else if (known.is_python || line != 0) {
      source.set_file(file);
      source.set_line(static_cast<uint32_t>(line));
    }
  }
  return known;
}

uint32_t SnapshotStacks::chain_of(const std::vector<uint32_t>& locations) {
  if (locations.empty()) {
    return 0;
  }
  const auto kept =
      std::span(locations).first(std::min<size_t>(locations.size(), trace::kMaxLocationsInChain));
  const auto [known, is_new] = chains_.try_emplace(
      std::string(reinterpret_cast<const char*>(kept.data()), kept.size_bytes()),
      chains_.size() + 1);
  if (is_new) {
    pb::Chain& added = *definitions_.add_chains();
    added.set_id(known->second);
    added.mutable_locations()->Add(kept.begin(), kept.end());
  }
  return known->second;
}

StackId SnapshotStacks::stack_of(uint32_t native_chain, uint32_t python_chain, uint32_t node,
                                 ThreadKind thread) {
  const auto [known, is_new] = stacks_.try_emplace({native_chain, python_chain, node, thread},
                                                   static_cast<StackId>(threads_.size()));
  if (is_new) {
    threads_.push_back(thread);
    pb::Stack& added = *definitions_.add_stacks();
    added.set_id(static_cast<uint32_t>(known->second));
    added.set_native_chain(native_chain);
    added.set_python_chain(python_chain);
    added.set_node(node);
  }
  return known->second;
}

// As in a trace, native frames are kept only up to the innermost Python frame.
StackId SnapshotStacks::add(PickleData& data, PickleValue frames) {
  if (frames.type() != PickleValue::Type::kList) {
    return StackId::kNone;
  }
  lists_.resize(std::max<size_t>(lists_.size(), frames.index() + 1));
  if (lists_[frames.index()] != StackId::kNone) {
    return lists_[frames.index()];
  }
  std::vector<uint32_t> native;
  std::vector<uint32_t> python;
  ThreadKind thread = ThreadKind::kCallback;
  bool is_autograds = false;
  uint32_t node = 0;
  for (const PickleValue frame : data.list(frames)) {
    const KnownFrame& known = frame_for(data, frame);
    node = node != 0 || is_autograds ? node : known.node;
    is_autograds |= known.is_autograds;
    if (known.location != 0 && known.is_python) {
      python.push_back(known.location);
      thread = known.if_outermost;
    } else if (known.location != 0 && python.empty()) {
      native.push_back(known.location);
    }
  }
  if (native.empty() && python.empty()) {
    return StackId::kNone;
  }
  if (thread == ThreadKind::kMain && directory_.empty()) {
    const pb::Location& outermost = definitions_.locations(static_cast<int>(python.back() - 1));
    directory_ = folder_name(text_of(outermost.frames(0).file()));
  }
  return lists_[frames.index()] =
             stack_of(chain_of(native), chain_of(python), is_autograds ? node : 0,
                      is_autograds ? ThreadKind::kAutograd : thread);
}

// A native frame may name no library, so libc's lines would pass for the user's. A Python job has
// none of its own there.
pb::Definitions SnapshotStacks::take_definitions() {
  if (std::ranges::any_of(definitions_.locations(), &pb::Location::python)) {
    for (pb::Location& location : *definitions_.mutable_locations()) {
      if (!location.python()) {
        location.mutable_frames(0)->clear_file();
        location.mutable_frames(0)->clear_line();
      }
    }
  }
  return std::move(definitions_);
}

StackId SnapshotStacks::in_backward(StackId stack) {
  const pb::Stack& known = stack != StackId::kNone
                               ? definitions_.stacks(static_cast<int>(stack) - 1)
                               : pb::Stack::default_instance();
  return known.node() != 0 ? stack
                           : stack_of(known.native_chain(), known.python_chain(), id_of("backward"),
                                      ThreadKind::kAutograd);
}

}  // namespace vramtap::tools
