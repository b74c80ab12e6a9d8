// What cuBLAS allocates by itself. Its workspaces come from PyTorch's pool, and so are exact.
#include <algorithm>
#include <cstring>

#include "interpose/null_device/libraries/library.h"

namespace null_device {
namespace {

constexpr LibraryStatus kBlasAllocationFailed = 3;
constexpr size_t kHeuristicResultBytes = 96;

}  // namespace

extern "C" {

// Each handle has twice the workspace that cuBLAS recommends for the card, and two small buffers.
LibraryStatus cublasCreate_v2(void** handle) {
  static std::atomic<uint64_t> handles = 0;
  const vramtap::DryCard& card = settings().card;
  const uint64_t buffer = (card.architecture.major >= 9 ? 32 : 4) * kMiB;
  void* const buffers[] = {take_buffer(1024), take_buffer(128 << 10), take_buffer(2 * buffer)};
  const uint64_t rest_of_their_page = 2 * kMiB - (129 << 10);
  if (std::ranges::count(buffers, nullptr) != 0 || !take_overhead(rest_of_their_page)) {
    std::ranges::for_each(buffers, give_back_buffer);
    return kBlasAllocationFailed;
  }
  const uint64_t count = ++handles;
  if (!card.is_measured) {
    note_estimate("cuBLAS's own buffers", DryScope::kBlocks, count * buffer, count * buffer);
  }
  *handle = new_handle();
  return kSucceeded;
}

// PyTorch gives up unless there is an algorithm. This one wants no workspace.
LibraryStatus cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/,
                                             void* /*b*/, void* /*c*/, void* /*d*/,
                                             void* /*preference*/, int /*wanted*/, void* results,
                                             int* count) {
  std::memset(results, 0, kHeuristicResultBytes);
  *count = 1;
  return kSucceeded;
}

}  // extern "C"
}  // namespace null_device
