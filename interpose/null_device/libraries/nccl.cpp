// NCCL for one rank that stands for all. Every other rank is taken to send what this one sends.
#include "interpose/null_device/libraries/nccl.h"

#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "interpose/null_device/libraries/library.h"
#include "interpose/null_device/runtime/values.h"

namespace null_device {
namespace {

constexpr LibraryStatus kUnhandledCudaError = 1;

// Measured for one rank. More ranks add buffers for each channel and peer.
constexpr uint64_t kCommunicatorBuffers = 388 * kMiB;
constexpr uint64_t kNcclKernels = 106 * kMiB;
constexpr uint64_t kMostForPeers = 1024 * kMiB;

struct UniqueId {
  char bytes[128];
};

struct Communicator {
  int ranks;
  int rank;
  void* buffers = nullptr;

  [[nodiscard]] Quality quality() const {
    return ranks == 1 ? Quality::kExact : Quality::kPlausible;
  }
};

enum DataType : uint8_t { kNcclInt32 = 2, kNcclInt64 = 4, kNcclFloat32 = 7, kNcclFloat64 = 8 };
constexpr int kSum = 0;

size_t bytes_of(size_t count, int type) {
  constexpr std::array<size_t, 10> kWidths = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return count * (static_cast<size_t>(type) < kWidths.size() ? kWidths.at(type) : 1);  // float8
}

std::atomic<int> ranks_of_next_split = 1;
std::atomic<bool> next_is_gloo = false;

LibraryStatus create(Communicator** out, int ranks, int rank) {
  static std::atomic<uint64_t> all = 0;
  static std::atomic<uint64_t> with_peers = 0;
  Communicator made{ranks, rank};
  if (next_is_gloo.exchange(false)) {
    *out = new Communicator(made);
    return kSucceeded;
  }
  made.buffers =
      take_overhead(all == 0 ? kNcclKernels : 0) ? take_buffer(kCommunicatorBuffers) : nullptr;
  if (made.buffers == nullptr) {
    return kUnhandledCudaError;
  }
  with_peers += ranks != 1 ? 1 : 0;
  note_estimate("NCCL's buffers", DryScope::kBlocks, ++all * kCommunicatorBuffers,
                all * kCommunicatorBuffers / 4 + with_peers * kMostForPeers);
  *out = new Communicator(made);
  return kSucceeded;
}

template <class Number>
void multiply(const void* address, size_t count, int factor) {
  std::vector<Number> numbers(count);
  const size_t bytes = count * sizeof(Number);
  copy_values_out(numbers.data(), address, bytes);
  for (Number& number : numbers) {
    number *= factor;
  }
  write_values(address, numbers.data(), bytes, quality_of(address, bytes));
}

// Only counts and losses are added up. Nothing acts on a sum of gradients.
LibraryStatus reduce(const void* from, void* to, size_t count, int type, int operation,
                     const Communicator& group) {
  constexpr size_t kMostSummed = 4096;
  copy_values(to, from, bytes_of(count, type), group.quality());
  if (operation == kSum && count <= kMostSummed && group.ranks > 1) {
    const std::pair<int, decltype(&multiply<float>)> multipliers[] = {
        {kNcclInt32, multiply<uint32_t>},
        {kNcclInt64, multiply<uint64_t>},
        {kNcclFloat32, multiply<float>},
        {kNcclFloat64, multiply<double>}};
    for (const auto& [known, multiplier] : multipliers) {
      if (known == type) {
        multiplier(to, count, group.ranks);
      }
    }
  }
  return kSucceeded;
}

// PyTorch makes all-to-all and all-gather out of sends, receives and broadcasts. So what comes from
// another rank is taken to be what this one sent last, if that had the same size.
thread_local std::pair<const void*, size_t> last_sent;

LibraryStatus receive(const void* to, size_t bytes) {
  if (last_sent.second == bytes) {
    copy_values(to, last_sent.first, bytes, Quality::kPlausible);
  } else {
    doubt_values(to, bytes);
  }
  return kSucceeded;
}

}  // namespace

void describe_next_group(int ranks, bool is_gloo) {
  ranks_of_next_split = ranks;
  next_is_gloo = is_gloo;
}

extern "C" {

LibraryStatus ncclGetUniqueId(UniqueId* out) {
  std::memset(out, 1, sizeof *out);
  return kSucceeded;
}

LibraryStatus ncclCommInitRank(Communicator** out, int ranks, UniqueId /*id*/, int rank) {
  return create(out, ranks, rank);
}

LibraryStatus ncclCommInitRankConfig(Communicator** out, int ranks, UniqueId /*id*/, int rank) {
  return create(out, ranks, rank);
}

LibraryStatus ncclCommInitRankScalable(Communicator** out, int ranks, int rank) {
  return create(out, ranks, rank);
}

LibraryStatus ncclCommInitAll(Communicator** out, int ranks, const int* devices) {
  const int before = cudart::current_device();
  LibraryStatus status = kSucceeded;
  for (int rank = 0; rank < ranks && status == kSucceeded; ++rank) {
    cudaSetDevice(devices != nullptr ? devices[rank] : rank);
    status = create(out + rank, ranks, rank);
  }
  cudaSetDevice(before);
  return status;
}

LibraryStatus ncclCommSplit(Communicator* /*parent*/, int colour, int key, Communicator** out) {
  *out = nullptr;
  return colour < 0 ? kSucceeded : create(out, ranks_of_next_split, key);
}

// The struct stays, since PyTorch may still ask about it.
LibraryStatus ncclCommDestroy(Communicator* group) {
  if (group != nullptr) {
    give_back_buffer(std::exchange(group->buffers, nullptr));
  }
  return kSucceeded;
}

LibraryStatus ncclCommAbort(Communicator* group) { return ncclCommDestroy(group); }

LibraryStatus ncclCommCount(const Communicator* group, int* out) {
  *out = group->ranks;
  return kSucceeded;
}

LibraryStatus ncclCommUserRank(const Communicator* group, int* out) {
  *out = group->rank;
  return kSucceeded;
}

const char* ncclGetLastError() { return ""; }

LibraryStatus ncclMemAlloc(void** out, size_t bytes) {
  *out = take_buffer(bytes);
  return *out != nullptr ? kSucceeded : kUnhandledCudaError;
}

LibraryStatus ncclMemFree(void* address) {
  give_back_buffer(address);
  return kSucceeded;
}

LibraryStatus ncclAllReduce(const void* from, void* to, size_t count, int type, int operation,
                            const Communicator* group) {
  return reduce(from, to, count, type, operation, *group);
}

LibraryStatus ncclReduce(const void* from, void* to, size_t count, int type, int operation,
                         int root, const Communicator* group) {
  return root == group->rank ? reduce(from, to, count, type, operation, *group) : kSucceeded;
}

LibraryStatus ncclBroadcast(const void* from, void* to, size_t count, int type, int root,
                            const Communicator* group) {
  if (root != group->rank) {
    return receive(to, bytes_of(count, type));
  }
  last_sent = {from, bytes_of(count, type)};
  copy_values(to, from, last_sent.second);
  return kSucceeded;
}

LibraryStatus ncclBcast(void* buffer, size_t count, int type, int root, const Communicator* group) {
  return ncclBroadcast(buffer, buffer, count, type, root, group);
}

LibraryStatus ncclAllGather(const void* from, void* to, size_t count, int type,
                            const Communicator* group) {
  const size_t bytes = bytes_of(count, type);
  for (int rank = 0; rank < group->ranks; ++rank) {
    copy_values(static_cast<char*>(to) + rank * bytes, from, bytes, group->quality());
  }
  return kSucceeded;
}

LibraryStatus ncclGather(const void* from, void* to, size_t count, int type, int root,
                         const Communicator* group) {
  return root == group->rank ? ncclAllGather(from, to, count, type, group) : kSucceeded;
}

LibraryStatus ncclAlltoAll(const void* from, void* to, size_t count, int type,
                           const Communicator* group) {
  copy_values(to, from, bytes_of(count, type) * group->ranks, group->quality());
  return kSucceeded;
}

LibraryStatus ncclSend(const void* from, size_t count, int type) {
  last_sent = {from, bytes_of(count, type)};
  return kSucceeded;
}

LibraryStatus ncclRecv(void* to, size_t count, int type) {
  return receive(to, bytes_of(count, type));
}

// These forms only add a last argument, of settings.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define SAME_AS(name, other) [[gnu::alias(#other)]] decltype(other) name;
SAME_AS(ncclAllReduceConfig, ncclAllReduce)
SAME_AS(ncclReduceScatter, ncclAllReduce)  // rank 0 gets the first part
SAME_AS(ncclReduceScatterConfig, ncclAllReduce)
SAME_AS(ncclReduceConfig, ncclReduce)
SAME_AS(ncclBroadcastConfig, ncclBroadcast)
SAME_AS(ncclAllGatherConfig, ncclAllGather)
SAME_AS(ncclGatherConfig, ncclGather)
SAME_AS(ncclAlltoAllConfig, ncclAlltoAll)
#undef SAME_AS

}  // extern "C"
}  // namespace null_device
