#include "tools/attribute/origin.h"

#include <algorithm>
#include <filesystem>

#include "proto/ring/text.h"
#include "proto/trace/package.h"
#include "tools/attribute/frameworks/frames.h"
#include "tools/attribute/frameworks/name_tests.h"

namespace vramtap::tools {
namespace {

// tempfile.mkstemp() and mkdtemp() end a name with eight random characters.
bool has_random_end(std::string_view name, std::string_view after) {
  constexpr size_t kRandom = 8;
  return name.size() >= kRandom + after.size() &&
         name.substr(0, name.size() - kRandom).ends_with(after) &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", name.size() - kRandom) ==
             std::string_view::npos;
}

// True for code that a library wrote to a temporary file and imported. People keep projects under
// /tmp too, but those are in a folder with a chosen name, or beside the script.
bool is_generated(std::string_view file, const Ownership& ownership) {
  const std::string_view folder = folder_name(file);
  std::string_view stem = file_name(file);
  stem.remove_suffix(stem.ends_with(".py") ? 3 : 0);
  // Nobody names a module after another module's dotted path.
  if (has_random_end(stem, "_") &&
      (stem.find('.') != std::string_view::npos || stem.starts_with("__"))) {
    return true;
  }
  const std::string_view own_name = file_name(folder);
  const bool is_temporary =
      own_name == "tmp" || (own_name.starts_with("tmp") && has_random_end(own_name, "tmp"));
  return (is_temporary || is_cache_of_generated_code(folder) ||
          (stem.starts_with("tmp") && has_random_end(stem, "tmp"))) &&
         std::ranges::count(ownership.own_folders, folder) == 0;
}

bool is_in_users_file(const Frame& frame, bool outermost, const Ownership& ownership) {
  if (const std::string_view package = package_of(frame.file); !package.empty()) {
    return std::ranges::find(ownership.own_packages, package) != ownership.own_packages.end();
  }
  if (!outermost && is_generated(frame.file, ownership)) {
    return false;
  }
  return !is_machinery(frame) || (outermost && frame.file == "<string>");  // python -c
}

bool is_users_python(const Frame& frame, bool outermost, const Ownership& ownership) {
  if (outermost) {
    return is_in_users_file(frame, true, ownership);
  }
  const auto [entry, is_new] = ownership.is_users_file.try_emplace(frame.file.data());
  if (is_new) {
    entry->second = is_in_users_file(frame, false, ownership);
  }
  return entry->second;
}

bool is_users_native(const Frame& frame, const Ownership& ownership) {
  if (is_cuda_runtime(frame) || is_standard_native_code(frame)) {
    return false;
  }
  const bool in_program = !frame.module.empty() && frame.module == ownership.executable;
  if (frame.file.empty()) {
    return in_program && !frame.function.empty() && !file_name(frame.module).starts_with("python");
  }
  const bool in_system_library = !in_program && (starts_with_any(frame.module, {"/usr/", "/lib"}) ||
                                                 !package_of(frame.module).empty());
  return !in_system_library && package_of(frame.file).empty() &&
         !starts_with_any(frame.file, {"/usr/include/", "/usr/lib/", "/usr/local/cuda"});
}

bool is_in_our_header(const Frame& frame) {
  return !frame.python && frame.function.starts_with("vramtap_");
}

// If there are Python frames, only they count: with debug information, the interpreter's own C code
// would pass for the user's.
Frames::iterator find_user(Frames frames, const Ownership& ownership) {
  const bool has_python = std::ranges::any_of(frames, &Frame::python);
  const auto is_users = [&](const Frame& frame) {
    return has_python ? frame.python && is_users_python(frame, &frame == &frames.back(), ownership)
                      : is_users_native(frame, ownership) && !is_in_our_header(frame);
  };
  const auto user = std::ranges::find_if(frames, is_users);
  // A function that reports through vramtap.h is part of a pool, so the site is its caller.
  if (!has_python && user != frames.end() && std::any_of(frames.begin(), user, is_in_our_header)) {
    const auto caller = std::find_if(user + 1, frames.end(), is_users);
    return caller != frames.end() ? caller : user;
  }
  return user;
}

Frames::iterator find_library(Frames frames) {
  return std::ranges::find_if(frames, [](const Frame& frame) {
    const std::string_view package = package_of(frame.file);
    return frame.python && !package.empty() && !is_framework(package) && !is_plumbing(frame);
  });
}

// `inside` is what the user's line called, innermost first.
std::string find_called(Frames inside, const Origin& origin, bool in_backward) {
  if (!origin.asked_by.empty()) {
    return std::string(origin.asked_by);
  }
  const auto first = std::find_if(inside.rbegin(), inside.rend(), [](const Frame& frame) {
    return frame.python && !is_plumbing(frame);
  });
  if (first != inside.rend()) {
    return (only_calls_an_operator(*first) || in_backward) && !origin.op.empty()
               ? origin.op
               : std::string(first->function);
  }
  if (!origin.op.empty() || inside.empty()) {
    return origin.op;
  }
  const auto runtime = std::find_if(inside.rbegin(), inside.rend(), [](const Frame& frame) {
    return is_cuda_runtime(frame) && frame.function.starts_with("cuda");
  });
  const bool from_cxx = origin.user && !origin.user->python;
  if (from_cxx && !inside.back().function.empty() && !is_in_our_header(inside.back())) {
    return std::string(inside.back().function);
  }
  return runtime != inside.rend() ? std::string(runtime->function) : "";
}

std::vector<Frame> find_path(Frames frames, const Origin& origin, const Ownership& ownership) {
  std::vector<Frame> path;
  for (auto next = find_user(frames, ownership); next != frames.end();
       next = find_user(frames, ownership)) {
    path.push_back(*next);
    frames = Frames(next + 1, frames.end());
    // Past the last Python frame, the interpreter's would pass for a C++ program's.
    if (path.front().python && std::ranges::none_of(frames, &Frame::python)) {
      break;
    }
  }
  if (path.empty() && origin.library) {
    path.push_back(*origin.library);
  }
  if (path.empty() && std::ranges::none_of(frames, &Frame::python)) {
    std::ranges::copy_if(frames, std::back_inserter(path),
                         [&](const Frame& frame) { return frame.module == ownership.executable; });
  }
  path.shrink_to_fit();
  return path;
}

}  // namespace

std::vector<std::string> own_folders_of(const pb::Process& process) {
  std::vector<std::string> folders = {process.directory()};
  const auto script = std::ranges::find_if(
      process.command(), [](const std::string& word) { return word.ends_with(".py"); });
  if (script != process.command().end()) {
    folders.push_back(
        (std::filesystem::path(process.directory()) / *script).lexically_normal().parent_path());
  }
  return folders;
}

std::string label_of(const Origin& origin) {
  return origin.user && origin.library && origin.asked_by.empty()
             ? std::string(origin.library->function) +
                   (origin.op.empty() ? "" : " (" + origin.op + ")")
             : origin.called;
}

Origin origin_of(const Stack& stack, const Ownership& ownership) {
  const Frames frames = stack.frames;
  const auto user = find_user(frames, ownership);
  const Frames inside(frames.begin(), user);
  Origin origin{.op = stack.node.empty() ? find_operator(frames) : name_node(stack),
                .asked_by = find_cuda_library(frames),
                .package = find_package(inside)};
  if (user != frames.end()) {
    origin.user = *user;
  }
  const auto library = find_library(inside);
  if (library != inside.end()) {
    origin.library = *library;
  }
  // With no code of the user's, the library's frame takes its place.
  origin.called = find_called(origin.user ? inside : Frames(inside.begin(), library), origin,
                              !stack.node.empty());
  // In backward, the line that made the node says more than the line that called backward(). The
  // exception is a node that runs the user's own code.
  const Frames forward = stack.forward;
  const auto made = find_user(forward, ownership);
  if (made != forward.end() && inside.size() >= stack.own_frames) {
    origin.forward = *made;
    const auto in_library = find_library(Frames(forward.begin(), made));
    origin.library = in_library != made ? std::optional(*in_library) : std::nullopt;
  }
  origin.path = find_path(origin.forward ? forward : frames, origin, ownership);
  return origin;
}

}  // namespace vramtap::tools
