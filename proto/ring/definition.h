// A definition is a variable-length record that says what an id stands for. It is published before
// any record that uses the id. Ids start at 1.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proto/ring/event.h"

namespace vramtap::ring {

enum class Definition : uint8_t {
  kModule = 1,       // ModuleHead, then the path
  kCode = 2,         // CodeHead, then file name, function name and line table
  kNativeChain = 3,  // native_frame() words, innermost first
  kPythonChain = 4,  // python_frame() words, innermost first
  kNodeName = 5,     // the mangled type name of an autograd node
  kStack = 6,        // StackParts
  kDevice = 7,       // DeviceHead, then the name; the id is the ordinal
  kPool = 8,         // PoolHead, then the name; the id is the PoolId
  kNote = 9,         // a sentence for the report: what could not be seen, and why
  kShape = 10,       // ShapeHead, then the sizes as int64_t, then the name of the dtype
  kMarkName = 11,
  kAllocatorSettings = 12,  // in the syntax of PyTorch's variable
  kDryFact = 13,            // DryFactHead, then its name
  kNnModule = 14,           // NnModuleHead
  kCensusPart = 15,         // see census.h; the id is the part's number, from 1
};

inline constexpr size_t kMaxDefinitionBytes = size_t{256} << 10;
inline constexpr size_t kMaxNativeFrames = 128;
inline constexpr size_t kMaxPythonFrames = 384;
inline constexpr size_t kMaxNameBytes = 4096;
inline constexpr size_t kMaxDimensions = 64;

struct ModuleHead {
  uint8_t build_id_size;
  uint8_t build_id[31];
};

// A Python code object. Names are as CPython stores them: 1, 2 or 4 bytes to a character.
struct CodeHead {
  uint32_t file_bytes;
  uint32_t name_bytes;
  int32_t first_line;
  uint8_t file_width;
  uint8_t name_width;
  uint16_t python_minor;
};
static_assert(sizeof(CodeHead) == 16);

struct StackParts {
  uint32_t native_chain;
  uint32_t python_chain;
  uint32_t node_name;
  StackId caller;          // the stack that called backward(), if another thread did
  uint32_t forward_chain;  // the Python frames that made the node
  uint16_t records_graph;  // 1 if this line has just made an autograd node
  uint16_t in_python_gc;   // 1 if Python's cycle collector is running
};
static_assert(sizeof(StackParts) == 24);

struct ShapeHead {
  uint32_t dimensions;
  uint32_t item_bytes;
};

// A torch.nn.Module that has been called. A census gives it a name.
struct NnModuleHead {
  uint64_t address;
  uint64_t type;
  uint64_t outer;  // the id of the module that called it
};

struct DeviceHead {
  uint64_t total;
  uint8_t uuid[16];
  uint64_t limited;  // 1 if `total` is that of --limit
};

struct PoolHead {
  PoolId parent;
  Detail detail;
};

// Packs a module id with a return address relative to that module's file. Module 0 stands for code
// that has no file.
constexpr uint64_t native_frame(uint32_t module, uint64_t address) {
  return (uint64_t{module} << 48) | address;
}
constexpr uint32_t module_of(uint64_t frame) { return static_cast<uint32_t>(frame >> 48); }
constexpr uint64_t address_of(uint64_t frame) { return frame & ((uint64_t{1} << 48) - 1); }

// Packs the id of a code object with a byte offset into its bytecode.
constexpr uint64_t python_frame(uint32_t code, uint32_t offset) {
  return (uint64_t{code} << 32) | offset;
}
constexpr uint32_t code_of(uint64_t frame) { return static_cast<uint32_t>(frame >> 32); }
constexpr uint32_t offset_of(uint64_t frame) { return static_cast<uint32_t>(frame); }

}  // namespace vramtap::ring
