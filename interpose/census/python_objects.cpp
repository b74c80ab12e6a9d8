#include "interpose/census/python_objects.h"

namespace vramtap::interpose {
namespace {

struct KnownType {
  std::string_view name;
  ObjectKind kind;
};
// A type is of the kind of the first of these in its method resolution order.
constexpr KnownType kKnownTypes[] = {
    {"cell", {NodeKind::kCell, References::kTraversed}},
    {"frame", {NodeKind::kFrame, References::kTraversed}},
    {"generator", {NodeKind::kFrame, References::kTraversed}},
    {"coroutine", {NodeKind::kFrame, References::kTraversed}},
    {"async_generator", {NodeKind::kFrame, References::kTraversed}},
    {"traceback", {NodeKind::kTraceback, References::kTraversed}},
    {"set", {NodeKind::kCollection, References::kTraversed}},
    {"frozenset", {NodeKind::kCollection, References::kTraversed}},
    {"collections.deque", {NodeKind::kCollection, References::kTraversed}},
    {"torch._C.TensorBase", {NodeKind::kTensor, References::kOfTensor}},
    {"torch._C._TensorBase", {NodeKind::kTensor, References::kOfTensor}},  // up to PyTorch 2.1
    {"torch._C.StorageBase", {NodeKind::kTensor, References::kOfWrapper}},
    {"torch._C._FunctionBase", {NodeKind::kGraphNode, References::kOfContext}},
    {"torch._C._distributed_c10d.Reducer", {NodeKind::kNative, References::kOfBoundObject}},
    {"torch._C.ScriptModule", {NodeKind::kNative, References::kOfBoundObject}},
    {"torch._C._autograd.SavedTensor", {NodeKind::kNative, References::kOfBoundObject}},
    {"cupy.cuda.memory.UnownedMemory", {NodeKind::kObject, References::kNone}},
    {"cupy.cuda.memory.BaseMemory", {NodeKind::kBuffer, References::kNone}},
    {"jaxlib._jax.ArrayImpl", {NodeKind::kJaxArray, References::kOfJaxArray}},
};

constexpr int kGcBitsWithoutGil = 11;
constexpr uint64_t kHeapType = 1 << 9;

ObjectKind kind_by_flags(const TypeFields& type) {
  if ((type.flags & TypeFields::kHasGc) == 0 || type.traverse == nullptr) {
    return {NodeKind::kObject, References::kNone};
  }
  // The class of each autograd node has a static type, named as it is.
  const std::string_view name = type.name;
  if ((type.flags & kHeapType) == 0 && name.find('.') == std::string_view::npos &&
      (name.find("Backward") != std::string_view::npos || name == "AccumulateGrad" ||
       name == "CopySlices" || name == "CppFunction")) {
    return {NodeKind::kObject, References::kOfWrapper};
  }
  return {(type.flags & TypeFields::kIsDict) != 0        ? NodeKind::kDict
          : (type.flags & TypeFields::kIsSequence) != 0  ? NodeKind::kCollection
          : (type.flags & TypeFields::kIsException) != 0 ? NodeKind::kException
                                                         : NodeKind::kObject,
          References::kTraversed};
}

}  // namespace

ObjectPointer find_entry(ObjectPointer dict, std::string_view key, size_t most) {
  ObjectPointer name = nullptr;
  ObjectPointer value = nullptr;
  for (ptrdiff_t at = 0; most-- > 0 && object_api.next_in_dict(dict, &at, &name, &value) != 0;) {
    if (is_str(name) && read_str(name).ascii() == key) {
      return value;
    }
  }
  return nullptr;
}

bool is_tracked(ObjectPointer object) {
  if (const auto is_gc = type_fields_of(object).is_gc; is_gc != nullptr && is_gc(object) == 0) {
    return false;
  }
  return python.layout->free_threaded ? (read<uint8_t>(object, kGcBitsWithoutGil) & 1) != 0
                                      : read<uintptr_t>(object, -16) != 0;
}

bool is_tracked_object_at(SafeMemory& memory, uintptr_t address) {
  const int type_at = python.header_size / 8 - 1;
  const auto flags_of = [&](uintptr_t type) {
    return memory.word(type + python.header_size + sizeof(size_t) + offsetof(TypeFields, flags));
  };
  const uintptr_t type = memory.word(address, type_at);
  // The type of a type is `type`, or a class derived from it, whose own type is soon `type`.
  uintptr_t root = type;
  for (int depth = 0; depth < 3; ++depth) {
    root = memory.word(root, type_at);
  }
  if (root != address_of(python_type_of(static_cast<ObjectPointer>(python.code_type))) ||
      (flags_of(memory.word(type, type_at)) & TypeFields::kIsType) == 0 ||
      (flags_of(type) & TypeFields::kHasGc) == 0) {
    return false;
  }
  if (python.layout->free_threaded) {
    return (memory.byte(address + kGcBitsWithoutGil) & 1) != 0;
  }
  // It is in one of the collector's lists if the next in the list points back to it.
  constexpr uintptr_t kWithoutFlags = ~uintptr_t{3};
  const uintptr_t next = memory.word(address, -2) & kWithoutFlags;
  return static_cast<uint32_t>(memory.word(address)) != 0 &&
         (memory.word(next, 1) & kWithoutFlags) == address - 16;
}

ObjectKind PythonTypes::classify(ObjectPointer type) {
  const TypeFields& own = fields_of_type(type);
  bool is_parameter = false;
  for (const ObjectPointer base :
       own.mro != nullptr ? items_of_tuple(own.mro) : std::span<const ObjectPointer>()) {
    const TypeFields& fields = fields_of_type(base);
    const std::string_view name = fields.name;
    if (base == nn_module_type_ || (name == "Module" && fields.dict != nullptr &&
                                    find_entry(fields.dict, "_call_impl") != nullptr)) {
      nn_module_type_ = base;
      return {NodeKind::kNnModule, References::kTraversed};
    }
    is_parameter |= name == "Parameter";
    // A class that is written in Python has no module in its name, and may be called anything.
    const bool is_native = (fields.flags & kHeapType) == 0 || name.find('.') != name.npos;
    const auto* known = std::ranges::find(kKnownTypes, name, &KnownType::name);
    if (is_native && known != std::end(kKnownTypes)) {
      return is_parameter && known->kind.references == References::kOfTensor
                 ? ObjectKind{NodeKind::kParameter, References::kOfTensor}
                 : known->kind;
    }
  }
  return kind_by_flags(own);
}

size_t size_of_base(ObjectPointer object, std::string_view name) {
  for (ObjectPointer type = python_type_of(object); type != nullptr;
       type = fields_of_type(type).base) {
    if (fields_of_type(type).name == name) {
      return fields_of_type(type).size;
    }
  }
  return 0;
}

bool is_users_file(ObjectPointer path) {
  if (path == nullptr || !is_str(path)) {
    return false;
  }
  const PythonString text = read_str(path);
  for (const std::string_view folder : {"/site-packages/", "/lib/python3", "/lib64/python3",
                                        "/dist-packages/", "/torchinductor_", "/_vramtap_dry/"}) {
    if (text.contains(folder)) {
      return false;
    }
  }
  return !text.has_at(0, "<frozen ");
}

}  // namespace vramtap::interpose
