// The names under which a Python object or a frame refers to others. They are read from the
// object's memory: asking Python would make a __dict__, or pin a frame's locals.
#pragma once

#include "interpose/census/python_objects.h"

namespace vramtap::interpose {

struct NamedReference {
  uintptr_t target;  // for a frame's local it may be stale: check it before reading through it
  EdgeKind kind;
  ObjectPointer name = nullptr;  // a str; or for kValue, any key
  const char* c_name = nullptr;
};

// Refers to a callable, which must outlive it.
class OnReference {
 public:
  template <class Callable>
  OnReference(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* own, const NamedReference& reference) {
          (*static_cast<const Callable*>(own))(reference);
        }) {}
  void operator()(const NamedReference& reference) const {
    if (reference.target != 0) {
      call_(callable_, reference);
    }
  }

 private:
  const void* callable_;
  void (*call_)(const void*, const NamedReference&);
};

// Its __dict__, the attributes that it keeps without one, and its slots.
void for_each_attribute(ObjectPointer object, OnReference visit);

// What a function keeps in its tuples of cells and of default arguments,
// each with the name of its variable. Nothing for another object.
void for_each_in_function(ObjectPointer object, OnReference visit);

// A frame is an _PyInterpreterFrame, or before 3.11 a frame object. Its address is not trusted.
// The code is null if there is none.
ObjectPointer code_of_frame(SafeMemory& memory, uintptr_t frame);
void for_each_local(SafeMemory& memory, uintptr_t frame, OnReference visit);
// For a frame object, a generator or a coroutine. 0 if the frame is another object's.
uintptr_t frame_in(ObjectPointer object);

}  // namespace vramtap::interpose
