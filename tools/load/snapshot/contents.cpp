#include "tools/load/snapshot/contents.h"

#include <fmt/format.h>

#include <algorithm>

#include "proto/trace/limits.h"
#include "tools/load/allocator_settings.h"

namespace vramtap::tools {
namespace {

class ContentsReader {
 public:
  explicit ContentsReader(const std::filesystem::path& path) : data_(path) {}

  SnapshotContents read() {
    const Dict top = data_.dict(data_.root());
    // torch.cuda.memory_snapshot() gives only the segments.
    const PickleValue segments =
        data_.root().type() == Type::kList ? data_.root() : top["segments"];
    if (segments.type() != Type::kList) {
      refuse("it has no segments");
    }
    for (const PickleValue segment : data_.list(segments)) {
      read_segment(data_.dict(segment));
    }
    int64_t device = 0;
    for (const PickleValue history : data_.list(top["device_traces"])) {
      for (const PickleValue entry : data_.list(history)) {
        read_entry(data_.dict(entry), device);
      }
      ++device;
    }
    read_settings(data_.dict(top["allocator_settings"]));
    return std::move(contents_);
  }

 private:
  using Type = PickleValue::Type;
  using Dict = PickleData::Dict;
  using Action = HistoryEntry::Action;

  // Sums of these cannot wrap, and the ledger keeps a pool's id above an address.
  static constexpr uint64_t kSizes = uint64_t{1} << kRequestedBits;
  static constexpr uint64_t kAddresses = uint64_t{1} << 55;

  [[noreturn]] void refuse(const std::string& why) const {
    data_.refuse(
        fmt::format("is a pickle, but not a PyTorch memory snapshot: {}. Give the file "
                    "that torch.cuda.memory._dump_snapshot() wrote.",
                    why));
  }

  uint64_t required(const Dict& fields, std::string_view key, uint64_t end,
                    std::string_view owner) const {
    const std::optional<int64_t> value = fields.integer(key);
    if (!value || static_cast<uint64_t>(*value) >= end) {
      refuse(fmt::format("{} has {} '{}'", owner, value ? "an impossible" : "no", key));
    }
    return *value;
  }

  static uint64_t optional(const Dict& fields, std::string_view key, uint64_t end,
                           uint64_t otherwise = 0) {
    const auto value = static_cast<uint64_t>(fields.integer(key).value_or(-1));
    return value < end ? value : otherwise;
  }

  DumpedDevice& device_numbered(int64_t number) {
    if (number < 0 || number >= kNoDevice) {
      refuse(fmt::format("it has a device {}, and the limit is {}", number, kNoDevice - 1));
    }
    return contents_.devices[static_cast<DeviceOrdinal>(number)];
  }

  uint64_t private_pool_in(PickleValue pair) {
    const std::span<const PickleValue> numbers = data_.list(pair);
    const auto number = [&](size_t index) {
      return static_cast<uint32_t>(data_.integer(numbers[index]).value_or(0));
    };
    return numbers.size() == 2 ? private_pool(number(0), number(1)) : 0;
  }

  PoolId pool_of(const Dict& fields) {
    constexpr size_t kMostPools = 200;
    const std::string_view name = fields.text("pool").substr(0, 64);
    if (const auto known = contents_.pools.find(name); known != contents_.pools.end()) {
      return known->second;
    }
    const size_t id = static_cast<size_t>(PoolId::kFirstCustom) + contents_.pools.size();
    return name.empty() || contents_.pools.size() == kMostPools
               ? PoolId::kPytorch
               : contents_.pools[std::string(name)] = static_cast<PoolId>(id);
  }

  void read_segment(const Dict& fields) {
    const uint64_t size = required(fields, "total_size", kSizes, "a segment");
    DumpedSegment& segment =
        device_numbered(fields.integer("device").value_or(0)).segments.emplace_back();
    const bool is_expandable = fields.integer("is_expandable").value_or(0) != 0;
    has_expandable_ |= is_expandable;
    segment.gain = {.address = required(fields, "address", kAddresses, "a segment"),
                    .size = size,
                    .extra = private_pool_in(fields["segment_pool_id"]),
                    .stream = optional(fields, "stream", kAddresses),
                    .stack = contents_.stacks.add(data_, fields["frames"]),
                    .kind = Kind::kSegmentGain,
                    .pool = pool_of(fields),
                    .flags = is_expandable ? flag::kExpandable : uint8_t{0}};
    uint64_t next = segment.gain.address;
    uint64_t listed = 0;
    for (const PickleValue value : data_.list(fields["blocks"])) {
      const Dict block = data_.dict(value);
      DumpedBlock own{.address = optional(block, "address", kAddresses, next % kAddresses),
                      .size = required(block, "size", kSizes, "a block")};
      next = own.address + own.size;
      if (block.text("state") != "inactive") {
        read_block(block, own);
        segment.blocks.push_back(own);
        listed += own.is_pending ? 0 : own.size;
      }
    }
    // Some tools that write snapshots leave blocks out.
    if (const uint64_t allocated = optional(fields, "allocated_size", size + 1);
        allocated > listed) {
      segment.blocks.push_back({next % kAddresses, allocated - listed, allocated - listed});
    }
  }

  // Up to PyTorch 2.0 a block has a history, whose first item is its present use.
  void read_block(const Dict& fields, DumpedBlock& block) {
    const std::span<const PickleValue> history = data_.list(fields["history"]);
    const Dict use = history.empty() ? fields : data_.dict(history.front());
    const uint64_t end = block.size + 1;
    block.requested =
        optional(fields, "requested_size", end, optional(use, "real_size", end, block.size));
    block.stack = contents_.stacks.add(data_, use["frames"]);
    block.is_pending = fields.text("state") == "active_pending_free" ||
                       fields.text("state") == "active_awaiting_free";
  }

  void read_entry(const Dict& fields, int64_t device) {
    constexpr std::pair<std::string_view, Action> kActions[] = {
        {"alloc", Action::kAlloc},
        {"free_requested", Action::kFreeRequested},
        {"free_completed", Action::kFreeCompleted},
        {"segment_alloc", Action::kGain},
        {"segment_map", Action::kGain},
        {"segment_free", Action::kLose},
        {"segment_unmap", Action::kLose},
        {"oom", Action::kOom}};
    const std::string_view name = fields.text("action");
    const auto* action =
        std::ranges::find(kActions, name, [](const auto& row) { return row.first; });
    if (name.empty()) {
      refuse("an entry has no 'action'");
    } else if (action == std::end(kActions)) {  // such as "snapshot", which changes nothing
      return;
    }
    HistoryEntry entry{.time = optional(fields, "time_us", uint64_t{1} << 52),
                       .stream = optional(fields, "stream", kAddresses),
                       .stack = contents_.stacks.add(data_, fields["frames"]),
                       .action = action->second,
                       .pool = pool_of(fields)};
    if (entry.action == Action::kOom) {
      entry.size = required(fields, "size", UINT64_MAX / 2, "an entry");
      entry.address = optional(fields, "device_free", kSizes, UINT64_MAX) + 1;
    } else {
      entry.size = required(fields, "size", kSizes, "an entry");
      entry.address = required(fields, "addr", kAddresses, "an entry");
    }
    if (entry.action == Action::kGain || entry.action == Action::kLose) {
      entry.extra = private_pool_in(fields["pool_id"]);
      entry.flags = name.ends_with("map") ? flag::kExpandable : 0;
      has_expandable_ |= name.ends_with("map");
    } else if (const uint64_t requested =
                   optional(fields, "requested_size", entry.size + 1, UINT64_MAX);
               requested != UINT64_MAX) {  // from vramtap's export, where `size` is the block's
      entry.extra = std::exchange(entry.size, requested);
    }
    device_numbered(device).entries.push_back(entry);
  }

  // The text is the last one that the allocator parsed, and an earlier one may have turned
  // expandable segments on. Older versions give no text.
  void read_settings(const Dict& fields) {
    std::string& text = contents_.settings =
        fields.text("PYTORCH_CUDA_ALLOC_CONF").substr(0, trace::kMaxTextBytes / 2);
    const bool is_expandable = fields.integer("expandable_segments").value_or(has_expandable_) != 0;
    if (is_expandable && !parse_settings(text).expandable) {
      text += text.empty() ? "expandable_segments:True" : ",expandable_segments:True";
    }
  }

  PickleData data_;
  SnapshotContents contents_;
  bool has_expandable_ = false;
};

}  // namespace

SnapshotContents read_snapshot(const std::filesystem::path& path) {
  return ContentsReader(path).read();
}

}  // namespace vramtap::tools
