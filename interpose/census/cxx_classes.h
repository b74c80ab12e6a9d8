// Recognises C++ objects by their RTTI, without trusting the pointer to them (Itanium ABI).
#pragma once

#include "interpose/census/safe_memory.h"

namespace vramtap::interpose {

// An object is of the first of these that it, or a first base of it, has the name of.
enum class CxxClass : uint8_t {
  kNone,  // it has no vtable
  kOther,
  kTensorImpl,
  kStorageImpl,
  kAutogradMeta,
  kAccumulateGrad,
  kCopySlices,
  kPyNode,
  kNode,
  kSavedTensorHooks,
  kPythonHook,
  kTensorHolder,  // has tensors among its members
  kIfrtArray,
  kPjrtBuffer,
  kRawBuffer,
  kDeviceMemory,
};

constexpr bool is_graph_node(CxxClass one) {
  return one >= CxxClass::kAccumulateGrad && one <= CxxClass::kNode;
}

// All zeros is a valid empty one.
class CxxClasses {
 public:
  CxxClass of(SafeMemory& memory, uintptr_t object) {
    return may_be_pointer(object) ? entry_for(memory, memory.word(object)).kind : CxxClass::kNone;
  }

  // The size of a class whose first virtual function is its destructor; 0 if it is not found.
  // The class must have at least `fewest` words.
  size_t words_in(SafeMemory& memory, uintptr_t vtable, size_t fewest);

 private:
  struct Entry {
    uintptr_t vtable;
    uint16_t words;
    bool has_words;
    CxxClass kind;
  };
  Entry& entry_for(SafeMemory& memory, uintptr_t vtable);

  Entry entries_[2039];
};

}  // namespace vramtap::interpose
