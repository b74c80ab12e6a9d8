#include "interpose/pools/pytorch_rejections.h"

#include <algorithm>

#include "interpose/cuda/queries.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/cxx_abi.h"
#include "interpose/pools/pytorch.h"
#include "interpose/pools/pytorch_settings.h"
#include "interpose/pools/pytorch_tracker.h"
#include "interpose/process/system.h"
#include "proto/ring/size.h"

namespace vramtap::interpose {
namespace {

// c10::OutOfMemoryError(SourceLocation, std::string), in 2.13 to 2.16.
constexpr const char* kMakeError =
    "_ZN3c1016OutOfMemoryErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcE"
    "SaIcEEE";
struct SourceLocation {
  const char* function;
  const char* file;
  uint32_t line;
};

constinit Original original_make_error(kMakeError, find_anywhere);
constinit std::atomic<bool> is_watching = false;

// Reads the size, which has two decimals, from "Requested size: 1.50 GiB". Returns 0 for any other
// message.
uint64_t rejected_size(std::string_view message) {
  constexpr std::string_view kBefore = "Requested size: ";
  const size_t at = message.find(kBefore);
  if (at == std::string_view::npos ||
      message.find("preemptively rejected") == std::string_view::npos) {
    return 0;
  }
  message.remove_prefix(at + kBefore.size());
  const size_t space = std::min(message.find(' '), message.size());
  const bool has_unit = message.size() >= space + 4 && message[space + 3] == 'B';
  return read_size({message.data(), space + (has_unit ? 4 : 0)}).bytes;
}

void make_error(void* error, SourceLocation location, CxxString* message) {
  const uint64_t size = rejected_size(message->view());
  if (Recording* recording = Recording::current(); recording != nullptr && size != 0) {
    const KeepErrno keep;
    publish_pytorch_failure(*recording, size, current_device(), kUnknownStream);
  }
  original_make_error.get<decltype(make_error)>()(error, location, message);
}

}  // namespace

void watch_for_rejections() {
  if (!allocator_may_reject() || !allocator_exists() || is_watching.exchange(true)) {
    return;
  }
  const std::optional<Library> library = find_running_library("libc10_cuda");
  if (!library) {
    return;
  }
  uintptr_t* slot = library->import_slot(kMakeError);
  if (slot != nullptr && original_make_error.get() != nullptr) {
    library->overwrite(*slot, reinterpret_cast<uintptr_t>(make_error));
  }
}

}  // namespace vramtap::interpose
