#include "interpose/census/cxx_classes.h"

namespace vramtap::interpose {
namespace {

constexpr std::pair<std::string_view, CxxClass> kClassNames[] = {
    // PyTorch 2.0 to 2.16.
    {"N3c1019UndefinedTensorImplE", CxxClass::kOther},
    {"N3c1010TensorImplE", CxxClass::kTensorImpl},
    {"N3c1011StorageImplE", CxxClass::kStorageImpl},
    {"N5torch8autograd12AutogradMetaE", CxxClass::kAutogradMeta},
    {"N5torch8autograd14AccumulateGradE", CxxClass::kAccumulateGrad},
    {"N5torch8autograd10CopySlicesE", CxxClass::kCopySlices},
    {"N5torch8autograd6PyNodeE", CxxClass::kPyNode},
    {"N5torch8autograd4NodeE", CxxClass::kNode},
    {"N5torch8autograd20PySavedVariableHooksE", CxxClass::kSavedTensorHooks},
    {"N5torch8autograd23PyFunctionTensorPreHookE", CxxClass::kPythonHook},
    {"N5torch8autograd17PyFunctionPreHookE", CxxClass::kPythonHook},
    {"N5torch8autograd18PyFunctionPostHookE", CxxClass::kPythonHook},
    {"N3c106ivalue6ObjectE", CxxClass::kTensorHolder},
    {"N3c106detail8ListImplE", CxxClass::kTensorHolder},
    {"N4c10d7ReducerE", CxxClass::kTensorHolder},
    // JAX 0.11.
    {"N3xla4ifrt9PjRtArrayE", CxxClass::kIfrtArray},
    {"N3xla10PjRtBufferE", CxxClass::kPjrtBuffer},
    {"N3xla27PjRtStreamExecutorRawBufferE", CxxClass::kRawBuffer},
    {"N3xla17RawSEDeviceMemoryE", CxxClass::kDeviceMemory},
};

std::string_view name_in(SafeMemory& memory, uintptr_t type_info, std::span<char> room) {
  return memory.text(memory.word(type_info, 1), room);
}

CxxClass classify_vtable(SafeMemory& memory, uintptr_t vtable) {
  constexpr int kMostBases = 8;
  char room[64];
  CxxClass found = CxxClass::kNone;
  // Word -2 is the offset of this base in the whole object.
  uintptr_t type_info = memory.word(vtable, -2) == 0 ? memory.word(vtable, -1) : 0;
  for (int depth = 0; depth < kMostBases; ++depth) {
    // A type_info is itself of one of three classes, by how many bases it lists.
    const std::string_view form = name_in(memory, memory.word(memory.word(type_info), -1), room);
    if (!form.starts_with("N10__cxxabiv1")) {
      break;
    }
    const int base_at = form.ends_with("__si_class_type_infoE")    ? 2
                        : form.ends_with("__vmi_class_type_infoE") ? 3
                                                                   : 0;
    found = CxxClass::kOther;
    const std::string_view name = name_in(memory, type_info, room);
    for (const auto& [known, kind] : kClassNames) {
      if (name == known) {
        return kind;
      }
    }
    type_info = base_at != 0 ? memory.word(type_info, base_at) : 0;
  }
  return found;
}

// A deleting destructor passes the object's size to operator delete. Asking malloc instead would
// tie this to one allocator, and is not safe for a stale pointer.
size_t words_deleted_by(SafeMemory& memory, uintptr_t destructor, size_t fewest) {
  constexpr uint8_t kMoveToSecondArgument = 0xbe;  // mov esi, imm32
  constexpr size_t kLongestDestructor = 16384;
  constexpr size_t kLargestObject = 8192;
  for (uintptr_t at = destructor; at < destructor + kLongestDestructor; ++at) {
    if (memory.byte(at) == kMoveToSecondArgument && memory.byte(at + 3) == 0 &&
        memory.byte(at + 4) == 0) {
      const size_t bytes = memory.byte(at + 1) | size_t{memory.byte(at + 2)} << 8;
      if (bytes % sizeof at == 0 && bytes / sizeof at >= fewest && bytes <= kLargestObject) {
        return bytes / sizeof at;
      }
    }
  }
  return 0;
}

}  // namespace

CxxClasses::Entry& CxxClasses::entry_for(SafeMemory& memory, uintptr_t vtable) {
  vtable = may_be_pointer(vtable) ? vtable : 0;
  Entry& entry = entries_[vtable / sizeof vtable % std::size(entries_)];
  if (entry.vtable != vtable) {
    entry = {.vtable = vtable, .kind = classify_vtable(memory, vtable)};
  }
  return entry;
}

size_t CxxClasses::words_in(SafeMemory& memory, uintptr_t vtable, size_t fewest) {
  Entry& entry = entry_for(memory, vtable);
  if (!entry.has_words && entry.kind != CxxClass::kNone) {
    entry.words = static_cast<uint16_t>(words_deleted_by(memory, memory.word(vtable, 1), fewest));
    entry.has_words = true;
  }
  return entry.words;
}

}  // namespace vramtap::interpose
