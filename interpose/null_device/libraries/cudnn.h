#pragma once

#include "interpose/null_device/libraries/library.h"

namespace null_device {

inline constexpr const char* kCudnnSoname = "libcudnn.so.9";

// Calls the job's own cuDNN, for a function that needs no device.
#define REAL_CUDNN(name, ...)                                                      \
  [](auto... arguments) {                                                          \
    static auto* const function =                                                  \
        real_function<LibraryStatus(decltype(arguments)...)>(kCudnnSoname, #name); \
    return function(arguments...);                                                 \
  }(__VA_ARGS__)

// A workspace of this size is in use. A real card may choose an algorithm that needs less or more.
void note_cudnn_workspace(uint64_t bytes, uint64_t most);

}  // namespace null_device
