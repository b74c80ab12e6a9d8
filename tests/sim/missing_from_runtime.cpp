// Functions that libc10_cuda imports, and so must exist, but that no workload reaches. In a dry
// run the wheel's own runtime supplies such names.
#include "interpose/null_device/runtime/driver.h"

#define CUDART_MISSING(name) \
  extern "C" void name() { cudart::give_up("there is no simulation of", #name); }

CUDART_MISSING(cudaGraphAddEmptyNode)
CUDART_MISSING(cudaGraphNodeGetDependencies)
CUDART_MISSING(cudaGraphNodeGetType)
CUDART_MISSING(cudaStreamUpdateCaptureDependencies)
