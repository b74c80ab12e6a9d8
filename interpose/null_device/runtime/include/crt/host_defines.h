// NVIDIA's PyPI runtime package has cuda_runtime_api.h but not the crt/ headers that it includes,
// which come with the compiler. Host code needs no more of them than this. A toolkit's own copy
// lies beside the including header, and so is found first.
#pragma once

#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __align__(n)
#define CUDARTAPI
#define CUDARTAPI_CDECL
