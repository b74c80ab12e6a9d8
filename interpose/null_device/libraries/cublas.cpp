// What cuBLAS allocates by itself. Its workspaces come from PyTorch's pool, and so are exact.
#include <cstring>

#include "interpose/null_device/libraries/library.h"

namespace null_device {
namespace {

constexpr LibraryStatus kBlasAllocationFailed = 3;
constexpr size_t kHeuristicResultBytes = 96;

}  // namespace

extern "C" {

// Each handle has two buffers of the size that cuBLAS recommends as a workspace, and two small ones.
LibraryStatus cublasCreate_v2(void** handle) {
  static std::atomic<uint64_t> handles = 0;
  const vramtap::DryCard& card = settings().card;
  const uint64_t buffer = (card.architecture.major >= 9 ? 32 : 4) * kMiB;
  for (const uint64_t bytes : {uint64_t{1024}, uint64_t{128} << 10, 2 * buffer}) {
    void* address = nullptr;
    if (cudaMalloc(&address, bytes) != cudaSuccess) {
      return kBlasAllocationFailed;
    }
  }
  const uint64_t count = ++handles;
  if (!take_overhead(2 * kMiB - (129 << 10))) {  // the rest of the small buffers' page
    return kBlasAllocationFailed;
  }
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
