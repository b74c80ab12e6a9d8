// Every other function of nvml.h. It must not see their declarations.
#define FUNCTION(name) \
  extern "C" [[gnu::weak]] int name() { return 3; /* NVML_ERROR_NOT_SUPPORTED */ }
#include "nvml_functions.def"
