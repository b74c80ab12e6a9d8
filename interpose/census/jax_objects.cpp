// From a JAX array to its device memory, as of JAX 0.11. Asking it for the address would wait for
// the device. Each step is confirmed by RTTI, so another layout gives no retainer and not a wrong
// one. Positions are in words.
#include "interpose/census/walk.h"

namespace vramtap::interpose {
namespace {

// The first result that is not 0 of `test` on an object's first words.
template <class Test>
uintptr_t search_members(HeapWalk& walk, uintptr_t object, int words, Test test) {
  for (int index = 1; object != 0 && index < words; ++index) {
    if (const uintptr_t found = test(walk.memory.word(object, index))) {
      return found;
    }
  }
  return 0;
}

uintptr_t if_of_class(HeapWalk& walk, uintptr_t address, CxxClass wanted) {
  return walk.class_at(address) == wanted ? address : 0;
}

// A tsl::AsyncValue has its value inside it, or points to it, or to another AsyncValue.
uintptr_t memory_in_async_value(HeapWalk& walk, uintptr_t value) {
  constexpr int kMostIndirections = 4;
  constexpr size_t kInlineValue = 64;
  const auto kind_of = [&](uintptr_t one) { return walk.memory.byte(one + 4) & 3; };
  for (int count = 0; count < kMostIndirections && kind_of(value) == 1; ++count) {
    value = walk.memory.word(value, 2);
  }
  return if_of_class(walk, kind_of(value) == 2 ? walk.memory.word(value, 2) : value + kInlineValue,
                     CxxClass::kDeviceMemory);
}

// jaxlib's buffer has a handle to the plugin's. That has a record of its uses, which starts with a
// pointer just past the vtable of a raw buffer.
void link_pjrt_buffer(HeapWalk& walk, uint32_t node, uintptr_t buffer) {
  constexpr int kWordsSearched = 10;
  constexpr int kValueInRawBuffer = 6;
  SafeMemory& memory = walk.memory;
  const uintptr_t inner = search_members(walk, buffer, kWordsSearched, [&](uintptr_t handle) {
    return if_of_class(walk, memory.word(handle), CxxClass::kPjrtBuffer);
  });
  const uintptr_t raw = search_members(walk, inner, kWordsSearched, [&](uintptr_t record) {
    return if_of_class(walk, memory.word(record) - sizeof record, CxxClass::kRawBuffer);
  });
  if (const uintptr_t found = memory_in_async_value(walk, memory.word(raw, kValueInRawBuffer))) {
    walk.link_native(node, found, {NodeKind::kBuffer, References::kNone}, EdgeKind::kContents);
  }
}

}  // namespace

void follow_jax_array(HeapWalk& walk, uint32_t node) {
  constexpr int kBuffersInArray = 18;
  constexpr uintptr_t kMostShards = 256;
  SafeMemory& memory = walk.memory;
  const ObjectPointer object = object_at(walk.graph[node].address);
  const uintptr_t array =
      search_members(walk, address_of(object), static_cast<int>(type_fields_of(object).size / 8),
                     [&](uintptr_t word) { return if_of_class(walk, word, CxxClass::kIfrtArray); });
  // An absl::InlinedVector of shared pointers: twice its size, plus 1 if they lie elsewhere.
  const uintptr_t size = memory.word(array, kBuffersInArray);
  const uintptr_t here = array + (kBuffersInArray + 1) * sizeof array;
  const uintptr_t buffers = size % 2 != 0 ? memory.word(here) : here;
  for (uintptr_t index = 0; index < std::min(size / 2, kMostShards); ++index) {
    const uintptr_t buffer = memory.word(buffers + 2 * index * sizeof index);
    link_pjrt_buffer(walk, node, if_of_class(walk, buffer, CxxClass::kPjrtBuffer));
  }
}

}  // namespace vramtap::interpose
