// What a PyTorch snapshot says, as plain data. It reads the layouts of PyTorch 2.0 to 2.16.
#pragma once

#include <map>

#include "tools/load/snapshot/stacks.h"

namespace vramtap::tools {

// One that is not free at the dump.
struct DumpedBlock {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t requested = 0;
  StackId stack = StackId::kNone;
  bool is_pending = false;  // freed, but waiting for another stream
};

struct DumpedSegment {
  Event gain;  // the kSegmentGain that would make it
  std::vector<DumpedBlock> blocks;
};

struct HistoryEntry {
  enum class Action : uint8_t { kAlloc, kFreeRequested, kFreeCompleted, kGain, kLose, kOom };

  uint64_t time = 0;     // microseconds since 1970; 0 if the file has none
  uint64_t address = 0;  // of kOom: the card's free bytes + 1, or 0 if unknown
  uint64_t size = 0;     // of a block: as it was requested
  uint64_t stream = 0;
  uint64_t extra = 0;  // of a segment: its private pool. Of a block: its size, or 0 if unknown
  StackId stack = StackId::kNone;
  Action action = Action::kAlloc;
  PoolId pool = PoolId::kPytorch;
  uint8_t flags = 0;  // for its event

  [[nodiscard]] bool is_request() const {
    return action == Action::kAlloc || action == Action::kOom;
  }
};

struct DumpedDevice {
  std::vector<DumpedSegment> segments;
  std::vector<HistoryEntry> entries;  // oldest first
};

struct SnapshotContents {
  std::map<DeviceOrdinal, DumpedDevice> devices;  // only those with a segment or an entry
  SnapshotStacks stacks;
  std::string settings;  // in the syntax of PYTORCH_CUDA_ALLOC_CONF
  // Only vramtap's own export has other pools than PyTorch's.
  std::map<std::string, PoolId, std::less<>> pools = {{"pytorch", PoolId::kPytorch}};
};

// Throws trace::Error.
SnapshotContents read_snapshot(const std::filesystem::path& path);

}  // namespace vramtap::tools
