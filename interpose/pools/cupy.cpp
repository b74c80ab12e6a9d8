// CuPy's own hooks see only one thread each. But every block is a PooledMemory that a pool's
// malloc() returns, so that method and the class's destructor are replaced. This must happen before
// the module is initialised, because Python copies them then. All the replacements run with the GIL
// held.
#include "interpose/pools/cupy.h"

#include <algorithm>
#include <cstring>

#include "interpose/cuda/queries.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/cython.h"
#include "interpose/pools/guest.h"
#include "interpose/process/system.h"

namespace vramtap::interpose {
namespace {

// No wrapped method takes more arguments than this, and one that takes fewer ignores the rest.
using Method = PythonObject*(PythonObject*, PythonObject* const*, size_t, PythonObject*);

struct Cupy {
  PythonMethod mallocs[2];
  PythonMethod free;
  uintptr_t dealloc;
  Getter* memory_of_pointer;
  Getter* address;
  Getter* size;
  const PythonType* pointer_type;
  PythonType* block_type;

  size_t header_size;  // of every object; its type is the last word
  const PythonType* int_type;
  int64_t (*to_number)(PythonObject*, int*);
  void (*release)(PythonObject*);
  int (*exception_matches)(PythonObject*);
  PythonObject* const* memory_error;
};
constinit Cupy cupy{};
constinit std::atomic<bool> cupy_was_seen = false;

// A type object has a header and a length before its name.
const PythonType* from_name_field(const std::byte* type) {
  return reinterpret_cast<const PythonType*>(type + cupy.header_size + sizeof(size_t));
}

const PythonType* type_of(const PythonObject* object) {
  const auto* words = reinterpret_cast<const std::byte* const*>(object);
  return from_name_field(words[cupy.header_size / sizeof(void*) - 1]);
}

// The value of a positive int, or 0 for any other object. It leaves a pending exception as it is.
uint64_t positive_number(PythonObject* object) {
  int overflow = 0;
  return object != nullptr && type_of(object) == cupy.int_type
             ? std::max<int64_t>(cupy.to_number(object, &overflow), 0)
             : 0;
}

uint64_t read_number(Getter* getter, PythonObject* object) {
  PythonObject* value = getter(object, nullptr);
  const uint64_t number = positive_number(value);
  cupy.release(value);
  return number;
}

void publish_take(PythonObject* pointer, uint64_t requested) {
  PythonObject* block = cupy.memory_of_pointer(pointer, nullptr);
  if (block != nullptr && type_of(block) == cupy.block_type) {
    publish_as_guest(cupy_pool, {.address = read_number(cupy.address, block),
                                 .size = read_number(cupy.size, block),
                                 .extra = requested,
                                 .kind = Kind::kBlockAllocate});
  }
  cupy.release(block);
}

template <size_t Index>
PythonObject* cupy_malloc(PythonObject* self, PythonObject* const* arguments, size_t count,
                          PythonObject* keywords) {
  const PythonMethod& original = cupy.mallocs[Index];
  PythonObject* pointer = nullptr;
  serve_request(cupy_pool, nullptr, [&] {
    pointer = reinterpret_cast<Method*>(original.function)(self, arguments, count, keywords);
  });
  const uint64_t requested = original.takes_array && count != 0 ? positive_number(arguments[0]) : 0;
  if (pointer != nullptr && type_of(pointer) == cupy.pointer_type) {
    publish_take(pointer, requested);
  } else if (pointer == nullptr && cupy.exception_matches(*cupy.memory_error) != 0 &&
             Recording::current() != nullptr) {
    publish_guest_failure(cupy_pool, std::max<uint64_t>(requested, 1), current_device());
  }
  return pointer;
}

// A block that has been freed has no address.
void publish_free(PythonObject* block) {
  if (const uint64_t address = read_number(cupy.address, block)) {
    publish_as_guest(cupy_pool, {.address = address, .kind = Kind::kBlockFree});
  }
}

PythonObject* cupy_free(PythonObject* self, PythonObject* const* arguments, size_t count,
                        PythonObject* keywords) {
  publish_free(self);
  return reinterpret_cast<Method*>(cupy.free.function)(self, arguments, count, keywords);
}

void cupy_dealloc(PythonObject* self) {
  publish_free(self);
  reinterpret_cast<void (*)(PythonObject*)>(cupy.dealloc)(self);
}

bool find_python_api() {
  const auto* int_type = static_cast<const std::byte*>(find_anywhere("PyLong_Type"));
  cupy.header_size = find_anywhere("_Py_MergeZeroLocalRefcount") != nullptr ? 32 : 16;
  cupy.to_number =
      reinterpret_cast<decltype(cupy.to_number)>(find_anywhere("PyLong_AsLongLongAndOverflow"));
  cupy.release = reinterpret_cast<decltype(cupy.release)>(find_anywhere("Py_DecRef"));
  cupy.exception_matches =
      reinterpret_cast<decltype(cupy.exception_matches)>(find_anywhere("PyErr_ExceptionMatches"));
  cupy.memory_error = static_cast<PythonObject* const*>(find_anywhere("PyExc_MemoryError"));
  if (int_type == nullptr || cupy.to_number == nullptr || cupy.release == nullptr ||
      cupy.exception_matches == nullptr || cupy.memory_error == nullptr) {
    return false;
  }
  cupy.int_type = from_name_field(int_type);
  // Checks the header size: if it were wrong, the name of the type would not be found here.
  // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the terminator is compared too
  return is_mapped(cupy.int_type->name) && std::strncmp(cupy.int_type->name, "int", 4) == 0;
}

// Seen in CuPy 13.6 and 14.2.
bool find_cupy_classes(const Library& module) {
  const PythonType* base = find_type(module, "cupy.cuda.memory.BaseMemory");
  cupy.pointer_type = find_type(module, "cupy.cuda.memory.MemoryPointer");
  cupy.block_type = find_type(module, "cupy.cuda.memory.PooledMemory");
  cupy.mallocs[0] = find_method(module, find_type(module, "cupy.cuda.memory.MemoryPool"), "malloc");
  cupy.mallocs[1] =
      find_method(module, find_type(module, "cupy.cuda.memory.SingleDeviceMemoryPool"), "malloc");
  cupy.free = find_method(module, cupy.block_type, "free");
  cupy.memory_of_pointer = find_getter(module, cupy.pointer_type, "mem");
  cupy.address = find_getter(module, base, "ptr");
  cupy.size = find_getter(module, base, "size");
  return cupy.mallocs[0].function != 0 && cupy.mallocs[1].function != 0 &&
         cupy.free.function != 0 && cupy.memory_of_pointer != nullptr && cupy.address != nullptr &&
         cupy.size != nullptr && cupy.block_type->size >= base->size;
}

}  // namespace

void on_python_import(const char* symbol) {
  if (std::strcmp(symbol, "PyInit_memory") != 0) {
    return;
  }
  const KeepErrno keep;
  const std::optional<Library> module = find_library(cupy_pool.path);
  if (!module || cupy_was_seen.exchange(true) || !find_python_api() ||
      !find_cupy_classes(*module)) {
    return;
  }
  cupy.dealloc = cupy.block_type->dealloc;
  cupy.block_type->dealloc = reinterpret_cast<uintptr_t>(&cupy_dealloc);
  // A method may have a second definition, from which Cython makes a function object.
  const std::pair<uintptr_t, Method*> replacements[] = {{cupy.mallocs[0].function, cupy_malloc<0>},
                                                        {cupy.mallocs[1].function, cupy_malloc<1>},
                                                        {cupy.free.function, cupy_free}};
  for (const auto& [original, replacement] : replacements) {
    std::ranges::replace(module->data(), original, reinterpret_cast<uintptr_t>(replacement));
  }
  cupy_pool.detail = Detail::kBlocks;
}

}  // namespace vramtap::interpose
