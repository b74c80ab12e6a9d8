// What the library does around each row of uses/entry_points.def. A call's pointers are read only
// after the driver has accepted them.
#pragma once

#include <type_traits>

#include "interpose/cuda/call.h"
#include "interpose/uses/kernels.h"
#include "interpose/uses/watch.h"

namespace vramtap::interpose {

// ---- launches.cpp

void observe_launch(Call& call, CUfunction kernel, void** parameters, void** extra);

inline void on_launch(Call& call, CUfunction kernel, unsigned /*grid_x*/, unsigned /*grid_y*/,
                      unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                      unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream /*stream*/,
                      void** parameters, void** extra = nullptr) {
  observe_launch(call, kernel, parameters, extra);
}
inline void on_launch(Call& call, const CUlaunchConfig* /*config*/, CUfunction kernel,
                      void** parameters, void** extra) {
  observe_launch(call, kernel, parameters, extra);
}

inline void on_code_unload(Call& call, const void* /*module*/) {
  forget_kernels();  // before the call too: another thread may get a handle as soon as it is free
  call.run();
  forget_kernels();
}

void on_unread_work(Call& call, auto... /*arguments*/) {
  publish_unseen_use();
  call.run();
}

// ---- copies.cpp

template <class Argument>
void add_argument(ArgumentWords& words, Argument argument) {
  if constexpr (std::is_same_v<Argument, CUdeviceptr>) {
    words.add(argument);
  } else if constexpr (requires { argument->srcDevice; }) {
    if (argument != nullptr) {
      words.add(argument, sizeof *argument);
    }
  }
}

// For copies and memsets.
void on_copy(Call& call, auto... arguments) {
  Recording* recording = watching();
  if (call.run() && recording != nullptr) {
    ArgumentWords words(*recording);
    (add_argument(words, arguments), ...);
  }
}

struct Copy {
  CUdeviceptr to;
  CUdeviceptr from;
  size_t size;
};
// `watcher` is what watching() gave before the call.
void publish_upload(Recording* watcher, const Copy& copy, CUstream stream);

inline CUstream stream_among(const Call& call, auto... arguments) {
  CUstream stream = nullptr;
  [[maybe_unused]] const auto keep = [&]<class Argument>(Argument argument) {
    if constexpr (std::is_same_v<Argument, CUstream>) {
      stream = argument;
    }
  };
  (keep(arguments), ...);
  return call.explicit_stream(stream);
}

// For a copy that may be from the host, and so may hold a table of addresses.
void on_upload(Call& call, CUdeviceptr to, auto from, size_t size, auto... others) {
  Recording* watcher = watching();
  if (call.run()) {
    // `from` is a pointer or an integer.
    publish_upload(watcher, {to, (CUdeviceptr)from, size}, stream_among(call, others...));
  }
}

void on_batch(Call& call, CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
              auto... others) {
  Recording* watcher = watching();
  const bool succeeded = call.run();
  for (size_t index = 0; succeeded && index < count; ++index) {
    publish_upload(watcher, {to[index], from[index], sizes[index]}, stream_among(call, others...));
  }
}

// For cuMemHostRegister.
void note_registered_memory(unsigned flags);

void on_share(Call& call, const void* out, CUdeviceptr address);
void on_share_range(Call& call, void* out, CUdeviceptr address, size_t size,
                    CUmemRangeHandleType type, unsigned long long flags);
void on_share_handle(Call& call, void* out, CUmemGenericAllocationHandle handle,
                     CUmemAllocationHandleType type, unsigned long long flags);
void on_pointer_attribute(Call& call, const void* value, CUpointer_attribute attribute,
                          CUdeviceptr address);
void on_texture(Call& call, CUtexObject* out, const CUDA_RESOURCE_DESC* resource,
                const CUDA_TEXTURE_DESC* texture, const CUDA_RESOURCE_VIEW_DESC* view);

}  // namespace vramtap::interpose
