// The references inside PyTorch, 2.0 to 2.16. Asking it would do harm: untyped_storage() raises a
// use count for good, and a node's _saved_self runs a checkpointed forward again. So its objects
// are only read, and a word counts as a reference only if RTTI confirms what it points to.
// Positions are in words.
#include "interpose/census/python_names.h"
#include "interpose/census/walk.h"
#include "interpose/loader/exports.h"
#include "interpose/loader/local_symbols.h"
#include "interpose/pools/pytorch_dtypes.h"

// at::autocast::increment_nesting, which each `with autocast` calls.
#define ENTER_AUTOCAST "_ZN2at8autocast17increment_nestingEv"

namespace vramtap::interpose {

[[gnu::visibility("default")]] int enter_autocast() asm(ENTER_AUTOCAST);

namespace {

constinit Original original_enter_autocast(ENTER_AUTOCAST);
constinit std::atomic<bool> uses_autocast = false;
constinit std::atomic<bool> autocast_cache_was_sought = false;
constinit std::atomic<uintptr_t> autocast_cache = 0;

// A node that has no members of its own. Those of other nodes start where it ends.
constinit Original plain_node_vtable("_ZTVN5torch8autograd9generated14CloneBackward0E");
constexpr size_t kFewestWordsInNode = 32;
constexpr size_t kWordsInTensor = 22;

bool has_references(HeapWalk& walk, uintptr_t object) {
  return static_cast<uint32_t>(walk.memory.word(object, 1)) != 0;
}

// Returns false if there is nothing of interest at `address`.
bool link_cxx(HeapWalk& walk, uint32_t from, uintptr_t address, EdgeKind edge) {
  const CxxClass found = walk.class_at(address);
  ObjectKind object{NodeKind::kNative, References::kOfCxxObject};
  if (found == CxxClass::kTensorImpl && has_references(walk, address)) {
    object.kind = NodeKind::kTensorImpl;
  } else if (found == CxxClass::kStorageImpl && data_of_storage(walk, address) != 0) {
    object = {NodeKind::kBuffer, References::kNone};
  } else if (is_graph_node(found)) {
    object.kind = NodeKind::kGraphNode;
  } else if (found != CxxClass::kSavedTensorHooks && found != CxxClass::kPythonHook &&
             found != CxxClass::kTensorHolder) {
    return false;
  }
  walk.link_native(from, address, object, edge);
  return true;
}

// The words of the std::vector at `address`, if those three words could be one.
std::optional<size_t> words_in_vector(SafeMemory& memory, uintptr_t address) {
  constexpr size_t kLargest = size_t{1} << 20;
  const uintptr_t begin = memory.word(address);
  const uintptr_t end = memory.word(address, 1);
  const uintptr_t room = memory.word(address, 2);
  return may_be_pointer(begin) && begin <= end && end <= room && room - begin <= kLargest
             ? std::optional((end - begin) / sizeof begin)
             : std::nullopt;
}

struct Members {
  uintptr_t address;
  size_t first;
  size_t end;
  EdgeKind edge;
  int vector_depth = 1;
  bool keeps_nodes = false;  // most pointers to nodes are weak
};

void link_members(HeapWalk& walk, uint32_t from, const Members& members) {
  for (size_t index = members.first; index < members.end; ++index) {
    const uintptr_t at = members.address + index * sizeof at;
    const uintptr_t word = walk.memory.word(at);
    if (const CxxClass found = walk.class_at(word); found != CxxClass::kNone) {
      if (members.keeps_nodes || !is_graph_node(found)) {
        link_cxx(walk, from, word, members.edge);
      }
    } else if (members.vector_depth > 0 && index + 2 < members.end) {
      if (const std::optional<size_t> words = words_in_vector(walk.memory, at)) {
        link_members(walk, from, {word, 0, *words, members.edge, members.vector_depth - 1});
        index += 2;
      }
    }
  }
}

// Its two counts took a word each in the first versions, and later share one.
int first_member_of(SafeMemory& memory, uintptr_t object) {
  const uintptr_t word = memory.word(object, 2);
  return word == 0 || word > UINT16_MAX ? 2 : 3;
}

size_t words_in_object(HeapWalk& walk, uintptr_t object, size_t fewest) {
  return walk.classes.words_in(walk.memory, walk.memory.word(object), fewest);
}

void follow_tensor_impl(HeapWalk& walk, uint32_t node, uintptr_t tensor) {
  SafeMemory& memory = walk.memory;
  const int storage = first_member_of(memory, tensor);
  link_cxx(walk, node, memory.word(tensor, storage), EdgeKind::kContents);
  if (const uintptr_t meta = memory.word(tensor, storage + 1);
      walk.class_at(meta) == CxxClass::kAutogradMeta) {
    // An empty string comes first. In the wheels up to 2.6 it is one word; since then, four.
    const int grad = memory.word(meta, 1) == meta + 3 * sizeof meta ? 5 : 2;
    link_cxx(walk, node, memory.word(meta, grad), EdgeKind::kGrad);
    link_cxx(walk, node, memory.word(meta, grad + 1), EdgeKind::kGradFn);
  }
  // Its Python object, which in most versions follows a pointer to the interpreter.
  for (const int at : {storage + 4, storage + 5}) {
    const uintptr_t object = memory.word(tensor, at) & ~uintptr_t{1};
    const uintptr_t body = object + python.header_size;
    if (memory.word(body) == tensor || memory.word(body, 1) == tensor) {
      walk.link_if_python(node, object, EdgeKind::kWrapper);
    }
  }
  // A sparse or a nested tensor is made of others.
  link_members(walk, node,
               {tensor, storage + kWordsInTensor, words_in_object(walk, tensor, kWordsInTensor),
                EdgeKind::kContents, 0});
}

size_t words_in_plain_node(SafeMemory& memory, CxxClasses& classes) {
  const auto vtable = reinterpret_cast<uintptr_t>(plain_node_vtable.peek());
  return vtable != 0 ? classes.words_in(memory, vtable + 2 * sizeof vtable, kFewestWordsInNode) : 0;
}

void follow_graph_node(HeapWalk& walk, uint32_t node, uintptr_t address, CxxClass kind) {
  SafeMemory& memory = walk.memory;
  // Up to 2.12 a node starts with a weak pointer to itself, and an edge has a shared pointer.
  // Later versions count references in the node, which makes each a word shorter.
  const size_t shared = memory.word(address, 1) == address ? 1 : 0;
  const size_t edges_at = 11 + shared;
  const uintptr_t edges = address + edges_at * sizeof edges;
  const size_t words = words_in_vector(memory, edges).value_or(0);
  for (size_t index = 0; index < words; index += 2 + shared) {
    const uintptr_t next = memory.word(memory.word(edges), static_cast<ptrdiff_t>(index));
    if (is_graph_node(walk.class_at(next))) {
      link_cxx(walk, node, next, EdgeKind::kNextNode);
    }
  }
  // Then come its Python object and a pointer, two lists of hooks, a table, and one more list.
  link_members(walk, node, {address, edges_at + 5, edges_at + 11, EdgeKind::kHook});
  link_members(walk, node, {address, edges_at + 18, edges_at + 21, EdgeKind::kHook});
  const size_t own = words_in_plain_node(memory, walk.classes);
  if (own == 0) {
    return;
  }
  if (kind == CxxClass::kPyNode) {
    walk.link_if_python(
        node, memory.word(address, static_cast<ptrdiff_t>(shared != 0 ? own : edges_at + 3)),
        EdgeKind::kWrapper);
    return;
  }
  link_members(walk, node,
               {address, own, words_in_object(walk, address, kFewestWordsInNode),
                kind == CxxClass::kAccumulateGrad ? EdgeKind::kLeaf : EdgeKind::kSaved, 1,
                kind == CxxClass::kCopySlices});
}

void follow_cxx_object(HeapWalk& walk, uint32_t node, uintptr_t address) {
  constexpr size_t kFewestWordsInHolder = 4;
  SafeMemory& memory = walk.memory;
  const CxxClass kind = walk.class_at(address);
  if (kind == CxxClass::kTensorImpl) {
    follow_tensor_impl(walk, node, address);
  } else if (is_graph_node(kind)) {
    follow_graph_node(walk, node, address, kind);
  } else if (kind == CxxClass::kPythonHook) {
    walk.link_if_python(node, memory.word(address, 1), EdgeKind::kContents);
  } else if (kind == CxxClass::kSavedTensorHooks) {
    // The two hooks, and what the first returned. In later versions each takes three words.
    const int stride = is_tracked_object_at(memory, memory.word(address, 2)) ? 1 : 3;
    for (int index = 0; index < 3; ++index) {
      walk.link_if_python(node, memory.word(address, 1 + index * stride), EdgeKind::kContents);
    }
  } else if (kind == CxxClass::kTensorHolder) {
    link_members(
        walk, node,
        {address, 1, words_in_object(walk, address, kFewestWordsInHolder), EdgeKind::kMember, 2});
  }
}

// The pointer may follow a flag that says whether it is borrowed. Returns the word after it.
int link_wrapped(HeapWalk& walk, uint32_t node, ObjectPointer object) {
  const int at = may_be_pointer(address_of(field_of(object, 0))) &&
                         walk.class_at(address_of(field_of(object, 0))) != CxxClass::kNone
                     ? 0
                     : 1;
  const uintptr_t body = address_of(object) + python.header_size;
  link_cxx(walk, node, walk.memory.word(body, at), EdgeKind::kContents);
  return at + 1;
}

void follow_context(HeapWalk& walk, uint32_t node, ObjectPointer object) {
  const size_t first = python.header_size / sizeof(uintptr_t);
  const size_t end = size_of_base(object, "torch._C._FunctionBase") / sizeof(uintptr_t);
  link_members(walk, node, {address_of(object), first, end, EdgeKind::kSaved});
  for (size_t index = first; index < end; ++index) {
    walk.link_if_python(node, read<uintptr_t>(object, static_cast<int>(8 * index)),
                        EdgeKind::kSaved);
  }
}

}  // namespace

int enter_autocast() {
  uses_autocast.store(true, std::memory_order_relaxed);
  return original_enter_autocast.get<int()>()();
}

bool find_pytorch_layout() {
  original_enter_autocast.get();
  return plain_node_vtable.get() != nullptr;
}

void find_autocast_cache() {
  if (!uses_autocast || autocast_cache_was_sought.exchange(true)) {
    return;
  }
  if (const std::optional<Library> library = find_running_library("/libtorch_cpu.so")) {
    // A static variable of a function, or up to 2.2 of a file.
    LocalSymbol cache[] = {{.part = "get_cached_castsEvE12cached_casts", .is_variable = true},
                           {.part = "autocast12_GLOBAL__N_112cached_castsE", .is_variable = true}};
    find_local_symbols(library->path, cache);
    const uintptr_t value = std::max(cache[0].value, cache[1].value);
    autocast_cache = value != 0 ? library->bias + value : 0;
  }
}

// It is a ska::flat_hash_map. Each entry has four words: its distance from its own slot, which is
// negative if it is empty; the weight; its cast; and a weak pointer.
void add_autocast_root(HeapWalk& walk) {
  constexpr size_t kMostSlots = size_t{1} << 18;
  SafeMemory& memory = walk.memory;
  const uintptr_t table = autocast_cache;
  if (memory.word(table, 3) == 0) {
    return;
  }
  const uint32_t root = walk.graph.add({.kind = NodeKind::kAutocastCache}, false);
  const size_t slots = memory.word(table, 1) + (memory.word(table, 2) >> 8 & 0xff);
  for (size_t slot = 0; slot < std::min(slots, kMostSlots); ++slot) {
    const uintptr_t entry = memory.word(table) + 4 * slot * sizeof entry;
    if (static_cast<int8_t>(memory.word(entry)) >= 0) {
      link_cxx(walk, root, memory.word(entry, 2), EdgeKind::kContents);
    }
  }
}

void follow_pytorch_object(HeapWalk& walk, uint32_t node) {
  const ObjectGraph::Node own = walk.graph[node];
  const ObjectPointer object = object_at(own.address);
  if (own.references == References::kOfCxxObject) {
    follow_cxx_object(walk, node, own.address);
    return;
  }
  // A tensor's attributes may be in the middle of being cleared.
  for_each_attribute(object, [&](const NamedReference& attribute) {
    walk.link_if_python(node, attribute.target, EdgeKind::kUnnamed);
  });
  if (own.references == References::kOfContext) {
    follow_context(walk, node, object);
  } else if (own.references == References::kOfBoundObject) {
    // A ScriptModule and a SavedTensor start with a pointer to what they keep.
    const uintptr_t value = address_of(field_of(object, 0));
    if (!link_cxx(walk, node, value, EdgeKind::kMember)) {
      link_cxx(walk, node, walk.memory.word(value), EdgeKind::kMember);
    }
  } else if (const int next = link_wrapped(walk, node, object);
             own.references == References::kOfTensor) {
    walk.link_if_python(node, address_of(field_of(object, 8 * next)), EdgeKind::kHook);
  }
}

// A DataPtr is the data, a deleter, its argument, and the device.
uintptr_t data_of_storage(HeapWalk& walk, uintptr_t storage) {
  constexpr uint8_t kCuda = 1;
  const int data = first_member_of(walk.memory, storage);
  return has_references(walk, storage) &&
                 static_cast<uint8_t>(walk.memory.word(storage, data + 3)) == kCuda
             ? walk.memory.word(storage, data)
             : 0;
}

// After the Python object come the number of dimensions, five sizes, five strides, the offset, the
// number of elements and the dtype. The product of the sizes confirms the position.
uint64_t bytes_of_tensor(HeapWalk& walk, uintptr_t tensor) {
  constexpr uintptr_t kMostInlineDimensions = 5;
  SafeMemory& memory = walk.memory;
  const int storage = first_member_of(memory, tensor);
  for (const int at : {storage + 6, storage + 5}) {
    const uintptr_t dimensions = memory.word(tensor, at);
    uint64_t elements = 1;
    for (uintptr_t index = 0; index < std::min(dimensions, kMostInlineDimensions); ++index) {
      elements *= memory.word(tensor, at + 1 + static_cast<int>(index));
    }
    const Dtype* dtype = find_dtype(static_cast<uint8_t>(memory.word(tensor, at + 13)));
    if (dimensions <= kMostInlineDimensions && elements == memory.word(tensor, at + 12) &&
        dtype != nullptr) {
      return elements * dtype->bytes;
    }
  }
  return 0;
}

}  // namespace vramtap::interpose
