// What happened to memory, as one plain struct. The ring, the trace file and the ledger all use
// it, so the numbers of these enumerations are part of the trace format: add, never renumber.
#pragma once

#include <cstdint>

namespace vramtap {

enum class StackId : uint32_t { kNone = 0 };

// An id of three bytes, because that is all the room left in an Event. 0 means no shape.
class ShapeId {
 public:
  static constexpr uint32_t kLast = (1 << 24) - 1;

  constexpr ShapeId() = default;
  explicit constexpr ShapeId(uint32_t id)
      : bytes_{static_cast<uint8_t>(id), static_cast<uint8_t>(id >> 8),
               static_cast<uint8_t>(id >> 16)} {}

  [[nodiscard]] constexpr uint32_t number() const {
    return bytes_[0] | bytes_[1] << 8 | bytes_[2] << 16;
  }
  bool operator==(const ShapeId&) const = default;

 private:
  uint8_t bytes_[3] = {};
};

// Pools are named by a definition record; these are the ids that the built-in adapters use.
enum class PoolId : uint8_t {
  kNone = 0,
  kCudaAsync = 1,
  kCudaGraph = 2,
  kPytorch = 3,
  kCupy = 4,
  kXla = 5,
  kTensorflow = 6,
  kFirstCustom = 16,  // from here on, pools that a program reports through vramtap.h
};

// How much of a pool can be seen: each block, only the total in use, or only its reserved bytes.
enum class Detail : uint8_t { kBlocks = 0, kTotals = 1, kReserved = 2 };

// CUDA's number for a device inside one process.
using DeviceOrdinal = uint8_t;
inline constexpr DeviceOrdinal kNoDevice = 255;

// The comments name the fields that each kind uses besides time, thread, device and stack.
enum class Kind : uint8_t {
  kNone = 0,

  // The driver.
  kAllocate = 1,        // address, size, memory, stream, pool; extra: its context or CUDA pool
  kFree = 2,            // address, stream
  kRetract = 3,         // this thread's last kFree, kHandleRelease or kUnmap failed
  kDriverFailure = 4,   // size, memory, stream, pool; extra: the CUresult; address: as kPoolFailure
  kHandleCreate = 5,    // size, memory, pool; extra: the handle
  kHandleRetain = 6,    // address: inside a mapping; extra: the handle
  kHandleRelease = 7,   // extra: the handle
  kMap = 8,             // address, size; extra: the handle
  kUnmap = 9,           // address, size: any number of whole mappings
  kContextCreate = 10,  // extra: the context
  kContextDestroy = 11,  // extra: the context

  // Pools.
  kSegmentGain = 12,    // address, size, stream; extra: the private pool or 0
  kSegmentLose = 13,    // address, size: all or part of any number of segments
  kBlockAllocate = 14,  // address, size, stream; extra: requested() and nn_module()
  kBlockFree = 15,      // address, size, stream
  kBlockReusable = 16,  // address: a block freed with kDeferred
  // size, stream; address: the card's free bytes + 1, or 0 if unknown; extra: nn_module()
  kPoolFailure = 17,
  kPoolReserved = 18,  // address: the handle of a CUDA pool, or 0; size: its reserved bytes now
  kPoolUsed = 19,      // size: the bytes now in use in a pool that reports no blocks

  // The collector and the ring themselves.
  kSample = 20,  // size: the process's footprint, taken while no driver call was under way
  kGap = 21,     // size: how many records were lost here

  // The start and end of an outermost backward pass.
  kBackwardBegin = 22,
  kBackwardEnd = 23,

  kMark = 24,       // extra: the id of its name
  kCardQuery = 25,  // size: the free bytes that the driver reported to the job

  kRegionBegin = 26,  // address: a number that no other open region has; extra: as kMark
  kRegionEnd = 27,    // address: that number
  // A question from the job to the collector. It is never written to a file.
  // address: a region's number, or 0; extra: the ticket of the reply; size: 1 if the trace must be
  // readable up to here.
  kQuestion = 28,

  // From format 2.
  kPoolSettings = 29,  // extra: the id of the text that the pool has just parsed; 0 if it is empty
  kPoolCap = 30,  // size: the most that the pool was allowed to reserve at its last kPoolFailure
  kGraphCaptured = 31,
  // The end of a census. size: how many microseconds ago it began; extra: how long it paused the
  // job; address: 1 if it reached its deadline.
  kCensus = 32,
  // From the collector, before a kCensus, for each block whose retainer has changed.
  // address: the block's; extra: the id of its retainer; size: that of its torch.nn.Module, or 0.
  kRetained = 33,

  kWatch = 34,  // size: a Watch
  // address, size, extra, stream: up to four words of a launch or a copy that could be device
  // addresses. It is never written to a file: the collector turns it into the next two kinds.
  kArguments = 35,
  kUsed = 36,       // address: the block's
  kUnseenUse = 37,  // any block that is alive may have been used now
  // address, size: the job has stored these addresses where kernels can find them at any time.
  kExposed = 38,
  // Another process or device may use this allocation of the driver at any time. address: inside
  // it; or else extra: its handle.
  kShared = 39,
  // size: how far the card's free bytes fell during a call; extra: an OverheadCause; address: the
  // value of the limit that the call set.
  kOverheadCall = 40,

  kRestart = 255,  // only from a reader of traces, where events are left out
};
inline constexpr Kind kLastKind = Kind::kOverheadCall;

// Whether the arguments of launches and copies are being read.
enum class Watch : uint8_t {
  kOff = 0,
  kOn = 1,
  kEnding = 2,  // still on, but only to learn the fate of the blocks that were alive before
};

enum class OverheadCause : uint8_t {
  kStackLimit = 0,
  kOtherLimit = 1,
  kCodeLoad = 2,
  kFirstLaunch = 3,  // of a kernel: that loads it, and may enlarge every thread's stack
  kGraph = 4,
};
inline constexpr OverheadCause kLastOverheadCause = OverheadCause::kGraph;

// PyTorch's blocks and failures have their torch.nn.Module in the bits of `extra` above these.
inline constexpr int kRequestedBits = 44;
inline constexpr uint32_t kLastCalledModule = (1 << (64 - kRequestedBits)) - 1;

enum class Memory : uint8_t {
  kDevice = 0,
  kStreamOrdered = 1,  // device memory out of a CUDA memory pool
  kManaged = 2,
  kPinned = 3,
  kImported = 4,
  kGraphNode = 5,  // only an address; the memory behind it comes when the graph is launched
};
inline constexpr Memory kLastMemory = Memory::kGraphNode;

namespace flag {
// On kBlockFree: the block cannot be reused until a stream has finished with it. On kPoolReserved:
// the size takes effect only when that CUDA pool's last block is freed.
inline constexpr uint8_t kDeferred = 1;
// On kSegmentLose, from a snapshot: the pool gave it back to serve the next request. In a trace,
// the native stack shows that.
inline constexpr uint8_t kMakesRoom = 1;
// On kArguments: they are a kernel's, and not a copy's.
inline constexpr uint8_t kOfKernel = 1;
// On kArguments: the same call has had an event already.
inline constexpr uint8_t kContinues = 2;
// On a driver event: `pool`'s own code made the call, so that pool will probably claim the memory.
inline constexpr uint8_t kAskedByPool = 2;
// On a driver event, set by the collector: the memory backs a segment of `pool`, so it counts as
// reserved and not as allocated. The ledger also sets it on a kGuest event whose bytes are already
// counted elsewhere.
inline constexpr uint8_t kBacking = 4;
// On a driver event, set by the collector: `pool` does not report its segments, so this memory is
// taken to be one.
inline constexpr uint8_t kImpliedSegment = 8;
// On kSegmentGain: these pages merge with adjacent segments, so a block may span several.
inline constexpr uint8_t kExpandable = 16;
// On a driver event: --spill has put this memory on the host.
inline constexpr uint8_t kSpilled = 32;
// Marks the events of a guest pool, which is a pool that reports only addresses. The ledger looks
// up the driver's allocation at the address to find the device and the owner of the memory. A
// guest's kBlockFree that has a size frees every block in that range.
inline constexpr uint8_t kGuest = 64;
// On kSegmentGain of a private pool: if memory had been short, the allocator would have emptied its
// cache to get this segment. It never does that during a graph capture.
inline constexpr uint8_t kMayEmptyCache = 128;
}  // namespace flag

struct Event {
  // In the ring, nanoseconds of CLOCK_MONOTONIC; from the collector on, microseconds from the
  // start.
  uint64_t time = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t extra = 0;
  uint64_t stream = 0;
  uint32_t thread = 0;
  StackId stack = StackId::kNone;
  Kind kind = Kind::kNone;
  Memory memory = Memory::kDevice;
  DeviceOrdinal device = kNoDevice;
  PoolId pool = PoolId::kNone;
  uint8_t flags = 0;
  ShapeId shape{};  // of the tensor that the memory is for

  [[nodiscard]] bool has(uint8_t flag) const { return (flags & flag) != 0; }
  [[nodiscard]] bool takes_device_memory() const {
    return memory == Memory::kDevice || memory == Memory::kStreamOrdered;
  }
  // Of a kBlockAllocate: the size before the pool rounded it up. 0 if unknown.
  [[nodiscard]] uint64_t requested() const {
    return extra ^ uint64_t{nn_module()} << kRequestedBits;
  }
  // The id of the torch.nn.Module whose forward or backward made the request. 0 if none did.
  [[nodiscard]] uint32_t nn_module() const {
    const bool has_one =
        pool == PoolId::kPytorch && (kind == Kind::kBlockAllocate || kind == Kind::kPoolFailure);
    return has_one ? static_cast<uint32_t>(extra >> kRequestedBits) : 0;
  }
  // Of a kCensus, from the collector on.
  [[nodiscard]] uint64_t began() const { return time > size ? time - size : 0; }
  bool operator==(const Event&) const = default;
};
static_assert(sizeof(Event) == 56);

inline constexpr uint64_t kOutOfMemoryResult = 2;  // CUDA_ERROR_OUT_OF_MEMORY

// 1 is CU_STREAM_LEGACY, which is always recorded as stream 0, so no event needs that value.
inline constexpr uint64_t kUnknownStream = 1;

// The default stream of one thread. Real handles are aligned pointers, so they never end in 2.
constexpr uint64_t per_thread_stream(uint32_t thread) { return (uint64_t{thread} << 8) | 2; }

// Packs the two numbers by which PyTorch identifies a private pool.
constexpr uint64_t private_pool(uint32_t first, uint32_t second) {
  return (uint64_t{first} << 32) | second;
}

}  // namespace vramtap
