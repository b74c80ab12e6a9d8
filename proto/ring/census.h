// A census as the job sends it: the part of its object graph that leads to device memory or to a
// torch.nn.Module. It holds names and no values.
//
// It travels as kCensusPart definitions that, joined, are a CensusHead, the nodes, the edges and
// the names. A kCensus event follows the last part.
#pragma once

#include <cstddef>
#include <cstdint>

namespace vramtap::ring {

// How much a census saw.
enum class Coverage : uint16_t {
  kPart,
  kUsersObjects,  // all that the user's variables and any frame lead to
  kAllObjects,    // only then does a node that no root leads to have no root
};

struct CensusHead {
  uint32_t nodes;
  uint32_t edges;
  uint32_t name_bytes;
  Coverage coverage;
  uint16_t is_at_exit;
};

inline constexpr size_t kCensusPartBytes = size_t{32} << 10;
inline constexpr size_t kMaxCensusNodes = 400'000;
inline constexpr size_t kMaxCensusEdges = 1'200'000;
inline constexpr size_t kMaxCensusNameBytes = size_t{16} << 20;
inline constexpr size_t kMaxIdentifierBytes = 128;

enum class NodeKind : uint8_t {
  // Roots.
  kGlobals,       // name: the Python module's
  kRunningFrame,  // name: the function's
  kHandledExceptions,
  kAutocastCache,

  // Python objects. Unless it says otherwise, the name is that of the type.
  kObject,
  kDict,        // number: how many entries it has
  kCollection,  // a list, tuple, set or deque
  kCell,
  kFrame,  // one that has ended or is suspended; name: the function's
  kException,
  kTraceback,
  kNnModule,  // address: its own; number: its type's
  kTensor,
  kParameter,
  kJaxArray,

  // Native objects.
  kTensorImpl,  // number: the bytes of its elements, or 0 if unknown
  kGraphNode,
  kNative,
  kBuffer,  // address: a device address
};
inline constexpr NodeKind kLastRootKind = NodeKind::kAutocastCache;
inline constexpr NodeKind kLastNodeKind = NodeKind::kBuffer;

struct CensusNode {
  uint64_t address;
  uint64_t number;
  uint32_t name;  // where it starts among the names, each of which ends in a zero; 0 is none
  NodeKind kind;
  uint8_t is_users;         // its code is not installed, and not Python's own
  uint8_t is_held_outside;  // it has more references than the census saw
  uint8_t unused;
};
static_assert(sizeof(CensusNode) == 24);

enum class EdgeKind : uint8_t {
  kUnnamed,
  kVariable,    // name: that of a global, a local, a captured variable or a default argument
  kAttribute,   // name
  kAttributes,  // to the __dict__
  kValue,       // name: the key, if it looks like an identifier
  kValueOf,     // `name` is the index of the node that is the key
  kKey,
  kContents,  // to what a Python object wraps, or from a tensor to its memory
  kWrapper,   // from a TensorImpl to its Python object
  kMember,    // of a C++ object
  kGrad,
  kGradFn,
  kNextNode,
  kSaved,  // for backward
  kLeaf,   // the tensor that a gradient is for
  kHook,
};
inline constexpr EdgeKind kLastEdgeKind = EdgeKind::kHook;

struct CensusEdge {
  uint32_t from;
  uint32_t to;
  uint32_t name;
  EdgeKind kind;
  uint8_t unused[3];
};
static_assert(sizeof(CensusEdge) == 16);

}  // namespace vramtap::ring
