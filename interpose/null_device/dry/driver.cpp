// What a dry run adds to the driver: it turns away the libraries that have a CUDA runtime built in,
// since that runtime needs the driver's undocumented tables.
#include <unistd.h>

#include <algorithm>
#include <set>
#include <string>

#include "interpose/null_device/driver/variant.h"
#include "interpose/null_device/refusals.h"

namespace null_device {
namespace {

// These do their work with no device, but crash on a driver that lacks those tables.
constexpr std::string_view kWorkWithoutDriver[] = {"libnvrtc", "libnvJitLink", "libcudnn",
                                                   "libcublas", "libcupti"};

}  // namespace

CUresult screen_call(std::string_view symbol, const void* caller) {
  static auto* const on_launch =
      reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "vramtap_dry_launched"));
  if (symbol.starts_with("cuLaunch") && on_launch != nullptr) {
    on_launch();
  }
  if (symbol != "cuInit") {
    return CUDA_SUCCESS;
  }
  const std::string_view library = library_at(caller);
  const auto is_it = [&](std::string_view name) { return library.starts_with(name); };
  return std::ranges::any_of(kWorkWithoutDriver, is_it) ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

extern "C" CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  static std::mutex mutex;
  static auto& told = *new std::set<std::string>;
  *table = nullptr;
  const std::string library(library_at(__builtin_return_address(0)));
  const auto is_it = [&](std::string_view name) { return library.starts_with(name); };
  const std::lock_guard lock(mutex);
  if (std::ranges::none_of(kWorkWithoutDriver, is_it) && told.insert(library).second) {
    std::fprintf(stderr,
                 "vramtap: %s has its own CUDA runtime, which cannot start in a dry run. If the "
                 "job needs it, trace it on a real GPU, with no --dry.\n",
                 library.c_str());
    note_unmodelled(library.c_str());
  }
  return CUDA_ERROR_NOT_SUPPORTED;
}

void tell_footprint(int device, uint64_t bytes) {
  static auto* const receiver =
      reinterpret_cast<void (*)(int, uint64_t)>(dlsym(RTLD_DEFAULT, "vramtap_sample_dry"));
  if (receiver != nullptr) {
    receiver(device, bytes);
  }
}

// Programs look up many functions that they never call, and some insist on finding them.
void* choose_entry_point(const char* name, int /*version*/, void* listed) {
  if (std::string_view(name) == "cuGetExportTable") {
    return reinterpret_cast<void*>(cuGetExportTable);
  }
  return listed != nullptr ? listed : refusal_for(name, CUDA_ERROR_NOT_SUPPORTED);
}

}  // namespace null_device
