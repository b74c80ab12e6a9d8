// Reads a stack the way its author would: which line of mine, and what did that line call?
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tools/load/catalog.h"

namespace vramtap::tools {

struct Ownership {
  std::string_view executable;
  std::vector<std::string> own_packages;  // installed, but to be counted as the user's code
  std::vector<std::string> own_folders;   // the job's working folder, and its script's
  // What was found of each Python file, by where the catalog keeps its name.
  mutable std::unordered_map<const char*, bool> is_users_file;
};

std::vector<std::string> own_folders_of(const pb::Process& process);

struct Origin {
  // The innermost frame of the user's own code.
  std::optional<Frame> user;
  // The innermost Python frame outside the framework, if it is further in than `user`.
  std::optional<Frame> library;
  // In backward: the user's line that made the node.
  std::optional<Frame> forward;
  // What `user` called: "conv2d", "AdamW.step", "cudaMalloc", "NCCL". Empty if unknown.
  std::string called;
  // The framework's operator, or in backward the autograd node.
  std::string op;
  // The CUDA library that asked for the memory, such as "NCCL".
  std::string_view asked_by;
  // The innermost Python package inside `user`, such as "Numba" or "cupy".
  std::string_view package;
  // The frames that identify this place in another run, innermost first. They are the user's own;
  // in backward, those that made the node. If the user has none, a library's or the program's.
  std::vector<Frame> path;
};

Origin origin_of(const Stack& stack, const Ownership& ownership);

// Tells apart the calls of one line: "LlamaMLP.forward (linear)" if the line went through a
// library, and otherwise `called`.
std::string label_of(const Origin& origin);

}  // namespace vramtap::tools
