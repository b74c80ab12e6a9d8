// Turns a snapshot's lists of frames into the definitions of a trace.
#pragma once

#include <map>
#include <unordered_map>

#include "proto/ring/event.h"
#include "tools/load/snapshot/pickle.h"
#include "trace.pb.h"

namespace vramtap::tools {

// A snapshot names no threads, but a stack shows which kind it is from.
enum class ThreadKind : uint8_t {
  kUnknown,   // it has no frames
  kAutograd,  // inside a backward pass
  kMain,
  kOtherPython,
  kCallback,  // native code called this Python, as autograd calls a hook; or there is no Python
};

class SnapshotStacks {
 public:
  // kNone if `frames` is empty or no list. All calls must be for one `data`.
  StackId add(PickleData& data, PickleValue frames);
  // The same stack, marked as part of a backward pass. It may be kNone.
  StackId in_backward(StackId stack);

  [[nodiscard]] ThreadKind thread_of(StackId stack) const {
    return threads_[static_cast<size_t>(stack)];
  }
  // The folder of the script that the job was started with; empty if no stack shows it.
  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] bool empty() const { return definitions_.stacks().empty(); }
  pb::Definitions take_definitions();

 private:
  struct KnownFrame {
    uint32_t location = 0;  // 0 for a frame that is left out
    bool is_python = false;
    ThreadKind if_outermost = ThreadKind::kCallback;
    bool is_autograds = false;
    uint32_t node = 0;  // a string: the autograd node that it runs
  };
  enum class TextKind : uint8_t { kFile, kPythonFunction, kNativeFunction };

  const KnownFrame& frame_for(PickleData& data, PickleValue frame);
  uint32_t id_of(const PickleData& data, PickleValue value, TextKind kind);
  uint32_t id_of(std::string text);
  [[nodiscard]] std::string_view text_of(uint32_t id) const;
  uint32_t chain_of(const std::vector<uint32_t>& locations);
  StackId stack_of(uint32_t native_chain, uint32_t python_chain, uint32_t node, ThreadKind thread);

  pb::Definitions definitions_;
  std::vector<ThreadKind> threads_ = {ThreadKind::kUnknown};  // by stack
  std::string directory_;

  // By the index of a value in the pickle, so that what it shares is read once.
  std::vector<StackId> lists_;
  std::unordered_map<uint32_t, KnownFrame> frames_;
  std::unordered_map<uint64_t, uint32_t> texts_;

  // By contents.
  std::unordered_map<std::string, uint32_t> strings_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> locations_;
  std::unordered_map<std::string, uint32_t> chains_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t, ThreadKind>, StackId> stacks_;
};

}  // namespace vramtap::tools
