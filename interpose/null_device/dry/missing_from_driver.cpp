// Every other function of cuda.h, for code that links to it. It must not see their declarations.
#include "interpose/null_device/facts.h"

#define FUNCTION(name)                         \
  extern "C" [[gnu::weak]] int name() {        \
    null_device::refuse(#name);                \
    return 801; /* CUDA_ERROR_NOT_SUPPORTED */ \
  }
#include "cuda_functions.def"
