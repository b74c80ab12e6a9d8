#include "interpose/cuda/overhead.h"
#include "interpose/uses/handlers.h"

namespace vramtap::interpose {
namespace {

// Calls read(bytes, size) for each argument. False if some may have been missed.
bool read_arguments(CUfunction kernel, const KernelTraits& traits, void** parameters, void** extra,
                    auto read) {
  if (parameters != nullptr && traits.parameters != 0) {
    for (size_t index = 0; index < traits.parameters; ++index) {
      const std::optional<size_t> size = size_of_parameter(kernel, traits, parameters, index);
      if (!size || parameters[index] == nullptr) {
        return false;
      }
      read(parameters[index], *size);
    }
    return true;
  }
  // Or else they are all in one buffer.
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    buffer = extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : buffer;
    size = extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE ? static_cast<const size_t*>(extra[1]) : size;
  }
  if (buffer == nullptr || size == nullptr) {
    return false;  // with no arguments, it can have only addresses that were stored for it
  }
  read(buffer, *size);
  return true;
}

void publish_launch(Recording& recording, CUfunction kernel, const KernelTraits& traits,
                    void** parameters, void** extra) {
  ArgumentWords words(recording, flag::kOfKernel);
  size_t arguments = 0;
  const auto read = [&](const void* bytes, size_t size) {
    words.add(bytes, size);
    if (++arguments == 2 && traits.addresses == KernelTraits::Addresses::kStoresSecond) {
      expose_addresses_in(recording, bytes, size);
    }
  };
  if (traits.addresses == KernelTraits::Addresses::kElsewhere ||
      !read_arguments(kernel, traits, parameters, extra, read)) {
    recording.push({.kind = Kind::kUnseenUse});
  }
}

}  // namespace

[[gnu::hot]] void observe_launch(Call& call, CUfunction kernel, void** parameters, void** extra) {
  Recording* recording = watching();
  if (recording == nullptr) {
    call.run();
    return;
  }
  std::optional<KernelTraits> traits = known_kernel(kernel);
  if (!(traits ? call.run() : run_and_measure(call, OverheadCause::kFirstLaunch))) {
    return;
  }
  if (traits = traits ? traits : describe_kernel(kernel); traits) {
    publish_launch(*recording, kernel, *traits, parameters, extra);
    return;
  }
  stop_watching_for_good();
  recording->note(
      "This driver cannot describe a kernel's arguments, so last uses and dead memory are unknown. "
      "A driver for CUDA 12.4 or later can.");
}

}  // namespace vramtap::interpose
