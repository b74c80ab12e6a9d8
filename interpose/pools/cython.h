// The classes of a Cython module that is loaded and not yet initialised.
#pragma once

#include "interpose/loader/library.h"

namespace vramtap::interpose {

struct PythonObject;

// The fields of a PyTypeObject from tp_name on. Their layout is the same in every CPython 3.
struct PythonType {
  const char* name;
  size_t size;
  size_t item_size;
  uintptr_t dealloc;
  uintptr_t unused[22];
  uintptr_t methods;
  uintptr_t members;
  uintptr_t properties;
};

using Getter = PythonObject*(PythonObject*, void*);

// Each checks every pointer before following it, and returns null or 0 if anything is unexpected.
PythonType* find_type(const Library& module, std::string_view name);
Getter* find_getter(const Library& module, const PythonType* type, std::string_view name);

struct PythonMethod {
  uintptr_t function;
  bool takes_array;  // takes an array of arguments and a count, and not a tuple
};
PythonMethod find_method(const Library& module, const PythonType* type, std::string_view name);

}  // namespace vramtap::interpose
