// Python's objects, read with the GIL held. Nothing here runs bytecode, allocates, or changes a
// reference count.
#pragma once

#include "interpose/census/graph.h"
#include "interpose/census/safe_memory.h"
#include "interpose/stacks/python_interpreter.h"

namespace vramtap::interpose {

using Traversal = int(ObjectPointer child, void* argument);

// The fields of a PyTypeObject from tp_name on. Their layout is the same in every CPython 3.
struct TypeFields {
  struct Member {
    const char* name;
    int type;
    ptrdiff_t offset;
    int flags;
    const char* doc;
  };
  const char* name;
  ptrdiff_t size;
  ptrdiff_t item_size;
  uintptr_t unused_before_buffer[14];
  ObjectPointer as_buffer;
  uint64_t flags;
  const char* doc;
  int (*traverse)(ObjectPointer, Traversal*, void*);
  uintptr_t unused_before_members[6];
  const Member* members;
  uintptr_t properties;
  ObjectPointer base;
  ObjectPointer dict;
  uintptr_t descriptor[2];
  ptrdiff_t dict_offset;
  uintptr_t unused_before_is_gc[4];
  int (*is_gc)(ObjectPointer);
  ObjectPointer bases;
  ObjectPointer mro;

  static constexpr uint64_t kInlineValues = 1 << 2;  // from 3.13
  static constexpr uint64_t kManagedDict = 1 << 4;   // from 3.11
  static constexpr uint64_t kHasGc = 1 << 14;
  static constexpr uint64_t kIsSequence = 3 << 25;  // a list or a tuple
  static constexpr uint64_t kIsStr = 1 << 28;
  static constexpr uint64_t kIsDict = 1 << 29;
  static constexpr uint64_t kIsException = 1 << 30;
  static constexpr uint64_t kIsType = uint64_t{1} << 31;
};
static_assert(offsetof(TypeFields, flags) == 144 && offsetof(TypeFields, mro) == 320);

// The part of Python's C interface that a walk uses.
struct ObjectApi {
  int (*next_in_dict)(ObjectPointer dict, ptrdiff_t* position, ObjectPointer* key,
                      ObjectPointer* value);
  ObjectPointer (*modules)();
  ObjectPointer (*first_thread)(ObjectPointer interpreter);
  ObjectPointer (*main_interpreter)();
  ObjectPointer function_type;
  ObjectPointer module_type;
  int (*is_subtype)(ObjectPointer type, ObjectPointer base);
};
inline constinit ObjectApi object_api{};

inline uintptr_t address_of(ObjectPointer object) { return reinterpret_cast<uintptr_t>(object); }
inline ObjectPointer object_at(uintptr_t address) {
  return reinterpret_cast<ObjectPointer>(address);
}
inline const PythonObjectLayout& object_layout() { return object_layout_of(*python.layout); }

// The word at `offset` from the end of the object's header.
inline ObjectPointer field_of(ObjectPointer object, int offset) {
  return read<ObjectPointer>(object, python.header_size + offset);
}
inline ObjectPointer python_type_of(ObjectPointer object) { return field_of(object, -8); }
inline const TypeFields& fields_of_type(ObjectPointer type) {
  return *reinterpret_cast<const TypeFields*>(type + python.header_size + sizeof(size_t));
}
inline const TypeFields& type_fields_of(ObjectPointer object) {
  return fields_of_type(python_type_of(object));
}
inline bool is_str(ObjectPointer object) {
  return (type_fields_of(object).flags & TypeFields::kIsStr) != 0;
}
inline std::span<const ObjectPointer> items_of_tuple(ObjectPointer tuple) {
  return {reinterpret_cast<const ObjectPointer*>(tuple + python.header_size +
                                                 object_layout().tuple_items),
          read<size_t>(tuple, python.header_size)};
}
// Only in a build with the GIL.
inline uint32_t references_to(ObjectPointer object) { return read<uint32_t>(object, 0); }

template <class Visit>
void for_each_entry(ObjectPointer dict, Visit visit) {
  ObjectPointer key = nullptr;
  ObjectPointer value = nullptr;
  for (ptrdiff_t position = 0; object_api.next_in_dict(dict, &position, &key, &value) != 0;) {
    visit(key, value);
  }
}

// The value for a key among a dict's first `most` entries, or null. A lookup could call __eq__.
ObjectPointer find_entry(ObjectPointer dict, std::string_view key, size_t most = SIZE_MAX);

// Whether the cycle collector could traverse this object, whose type has kHasGc.
bool is_tracked(ObjectPointer object);

// Whether there is a live, tracked object at an address that cannot be trusted.
bool is_tracked_object_at(SafeMemory& memory, uintptr_t address);

// All zeros is a valid empty one.
class PythonTypes {
 public:
  // An object that cannot lead to device memory is a kObject with References::kNone.
  ObjectKind of(ObjectPointer object) {
    const ObjectPointer type = python_type_of(object);
    Entry& entry = entries_[address_of(type) / 16 % std::size(entries_)];
    if (entry.type != type) {
      entry = {type, classify(type)};
    }
    return entry.kind;
  }

 private:
  ObjectKind classify(ObjectPointer type);

  struct Entry {
    ObjectPointer type;
    ObjectKind kind;
  };
  Entry entries_[4093];
  ObjectPointer nn_module_type_;
};

// The size of the base of this object's type that has this name; 0 if there is none.
size_t size_of_base(ObjectPointer object, std::string_view name);

// False for the file of an installed package, or of Python's own library.
bool is_users_file(ObjectPointer path);

}  // namespace vramtap::interpose
