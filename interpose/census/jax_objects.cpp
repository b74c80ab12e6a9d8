// From a JAX array to its device memory, as of JAX 0.11. Asking it for the address would wait for
// the device.
#include "interpose/census/walk.h"

namespace vramtap::interpose {
namespace {

// The first of an object's first `words` words that points to an object of that class; 0 if none.
uintptr_t first_member(HeapWalk& walk, uintptr_t object, int words, CxxClass wanted) {
  for (int index = 1; object != 0 && index < words; ++index) {
    if (const uintptr_t word = walk.memory.word(object, index); walk.class_at(word) == wanted) {
      return word;
    }
  }
  return 0;
}

}  // namespace

void follow_jax_array(HeapWalk& walk, uint32_t node) {
  const ObjectPointer object = object_at(walk.graph[node].address);
  const auto words = static_cast<int>(type_fields_of(object).size / sizeof(uintptr_t));
  first_member(walk, address_of(object), words, CxxClass::kIfrtArray);
}

}  // namespace vramtap::interpose
