// The snapshot of torch.cuda.memory._dump_snapshot(). Its readers work backwards from the final
// segments, and need each block to lie in one. So each direct allocation gets its own segment.
#include <map>
#include <ranges>
#include <stdexcept>

#include "tools/attribute/frameworks/pools.h"
#include "tools/load/lifetime_reader.h"
#include "tools/load/segments.h"
#include "tools/output/export/formats.h"
#include "tools/output/export/pickle.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

template <class Map>
std::vector<typename Map::mapped_type> values_of(const Map& map) {
  const auto values = std::views::values(map);
  return {values.begin(), values.end()};
}

// What one device holds, at the addresses that the snapshot gives.
struct Contents {
  std::map<uint64_t, pb::Segment> segments;
  std::map<uint64_t, Lifetime> blocks;
  std::map<uint64_t, Lifetime> pending;     // freed, but waiting for another stream
  std::map<uint64_t, uint64_t> totals;      // the addresses that pools' totals got, by lifetime id
  std::map<uint64_t, pb::Segment> made_up;  // the segments of direct allocations, by lifetime id

  [[nodiscard]] const pb::Segment* segment_at(uint64_t address) const {
    const auto after = segments.upper_bound(address);
    return after != segments.begin() && contains(std::prev(after)->second, address)
               ? &std::prev(after)->second
               : nullptr;
  }

  // Keeps whatever of the segment lies before or after `part`.
  void remove(const pb::Segment& part) {
    if (const pb::Segment* found = segment_at(part.address())) {
      const pb::Segment whole = segments.extract(found->address()).mapped();
      const auto keep = [&](uint64_t start, uint64_t end) {
        if (start < end) {
          pb::Segment& rest = segments[start] = whole;
          rest.set_address(start);
          rest.set_size(end - start);
        }
      };
      keep(whole.address(), part.address());
      keep(part.address() + part.size(), whole.address() + whole.size());
    }
  }
};

class SnapshotWriter {
 public:
  SnapshotWriter(const ProcessReport& process, const Sink& write)
      : process_(process), out_(write) {}

  void write() {
    std::map<uint32_t, const DeviceReport*> devices;
    for (const DeviceReport& device : process_.devices) {
      devices[static_cast<DeviceOrdinal>(device.figures.ordinal())] = &device;
    }
    std::map<uint32_t, Contents> ends;
    out_.begin_dict().text("device_traces").begin_list();
    for (uint32_t ordinal = 0; !devices.empty() && ordinal <= devices.rbegin()->first; ++ordinal) {
      out_.begin_list();
      if (devices.contains(ordinal)) {
        write_events(*devices[ordinal], ends[ordinal]);
      }
      out_.append();
    }
    out_.text("segments").begin_list();
    for (const auto& [ordinal, contents] : ends) {
      write_segments(ordinal, contents);
    }
    if (const std::string_view settings = process_.trace.catalog.variable(kAllocatorVariable);
        !settings.empty()) {
      out_.text("allocator_settings")
          .begin_dict()
          .text(kAllocatorVariable)
          .text(printable(settings))
          .end_dict();
    }
    out_.end_dict().finish();
  }

 private:
  void write_frames(uint32_t stack, std::string_view key = "frames") {
    out_.text(key);
    if (const auto known = stacks_.find(stack); known != stacks_.end()) {
      out_.recall(known->second);
      return;
    }
    out_.begin_list();
    for (const Frame& frame : process_.places->at(stack).stack.frames) {
      const auto [known, is_new] = frames_.try_emplace(frame);
      if (is_new) {
        out_.begin_dict()
            .text("filename")
            .text(printable(frame.file.empty() ? frame.module : frame.file));
        out_.text("line").number(frame.line).text("name").text(printable(frame.function));
        known->second = out_.end_dict().remember();
      } else {
        out_.recall(known->second);
      }
      out_.append();
    }
    stacks_[stack] = out_.remember();
  }

  // PyTorch has no such keys, and its readers ignore them.
  void write_last_use(const Uses& uses) {
    if (uses.unused_since) {
      out_.text("last_use_us")
          .number(process_.trace.process().start_unix_us() + uses.unused_since->time);
    }
    if (uses.stack != 0) {
      write_frames(uses.stack, "last_use_frames");
    }
  }

  void begin_event(std::string_view action, uint64_t size, uint64_t stream, const Event& cause) {
    out_.begin_dict().text("action").text(action).text("size").number(size);
    out_.text("stream").number(stream);
    if (process_.trace.has_times()) {
      out_.text("time_us").number(process_.trace.process().start_unix_us() + cause.time);
    }
    write_frames(static_cast<uint32_t>(cause.stack));
  }

  void write_pool(std::string_view key, uint64_t private_pool) {
    out_.text(key).number(private_pool >> 32).number(private_pool & UINT32_MAX).pair();
  }

  // With this and each request's size, vramtap reads the export again.
  void write_pool_name(uint32_t pool) {
    if (static_cast<PoolId>(pool) != PoolId::kPytorch) {
      out_.text("pool").text(pool != 0 ? printable(process_.trace.catalog.pool(pool).name())
                                       : "direct");
    }
  }

  // Each event names its private pool, since the viewer has no other trace of one that is gone.
  void write_event(std::string_view action, const Lifetime& memory, const Contents& contents) {
    begin_event(action, memory.size, memory.stream.value_or(0), cause_);
    const pb::Segment* segment = contents.segment_at(memory.address);
    write_pool("pool_id", segment != nullptr ? segment->private_pool() : 0);
    write_last_use(memory.uses);
    write_pool_name(segment != nullptr ? segment->pool() : memory.pool);
    if (!action.starts_with("segment")) {
      out_.text("requested_size").number(memory.requested_or_size());
    }
    out_.text("addr").number(memory.address).end_dict().append();
  }

  void change_segment(const pb::Segment& segment, bool is_gained, Contents& contents) {
    const Lifetime range{
        .address = segment.address(), .size = segment.size(), .stream = segment.stream()};
    if (is_gained) {
      contents.segments.emplace(segment.address(), segment);
      write_event(segment.expandable() ? "segment_map" : "segment_alloc", range, contents);
      return;
    }
    // The ledger may end a segment just before the blocks in it.
    for (auto block = contents.blocks.lower_bound(segment.address());
         block != contents.blocks.end() && contains(segment, block->first);) {
      end_block(block++->first, contents);
    }
    complete_frees(segment.address(), segment.size(), contents);
    write_event(segment.expandable() ? "segment_unmap" : "segment_free", range, contents);
    contents.remove(segment);
  }

  void complete_frees(uint64_t address, uint64_t size, Contents& contents) {
    for (auto block = contents.pending.lower_bound(address);
         block != contents.pending.end() && block->first - address < size;
         block = contents.pending.erase(block)) {
      write_event("free_completed", block->second, contents);
    }
  }

  void end_block(uint64_t address, Contents& contents, bool waits_for_stream = false) {
    if (const auto block = contents.blocks.extract(address)) {
      write_event("free_requested", block.mapped(), contents);
      block.mapped().uses = {};  // they are told once
      contents.pending[address] = block.mapped();
      complete_frees(address, waits_for_stream ? 0 : 1, contents);
    }
  }

  // A pool that tells only its total has one block, with no address.
  static bool place_in_its_pool(Lifetime& total, const Contents& contents) {
    for (const auto& [address, segment] : contents.segments) {
      if (segment.pool() == total.pool && segment.size() >= total.size &&
          !contents.blocks.contains(address)) {
        total.address = address;
        return true;
      }
    }
    return false;
  }

  void begin_block(Lifetime block, Contents& contents) {
    if (block.size == 0) {
      return;
    }
    if (block.source == Lifetime::Source::kPoolTotal && place_in_its_pool(block, contents)) {
      contents.totals[block.id] = block.address;
    } else if (block.source != Lifetime::Source::kPool ||
               contents.segment_at(block.address) == nullptr) {
      // Only cudaMalloc's addresses are sure to be apart from all others.
      if (block.source != Lifetime::Source::kMalloc || block.address < kLowestOfDevice) {
        block.address = std::exchange(unused_address_, unused_address_ + block.size);
      }
      block.requested.reset();
      pb::Segment& own = contents.made_up[block.id];
      own.set_address(block.address);
      own.set_size(block.size);
      own.set_stream(block.stream.value_or(0));
      own.set_stack(block.birth.stack);
      change_segment(own, true, contents);
    }
    complete_frees(block.address, block.size, contents);
    write_event("alloc", contents.blocks[block.address] = block, contents);
  }

  void write_events(const DeviceReport& device, Contents& contents) {
    std::map<uint64_t, const pb::Failure*> ooms;  // by time
    for (const Failure& failure : device.failures) {
      if (failure.facts->is_oom()) {
        ooms[failure.facts->time()] = failure.facts;
      }
    }
    const auto note_uses = [&](const Lifetime& block) {
      const auto own = contents.made_up.find(block.id);
      const auto kept = contents.blocks.find(own != contents.made_up.end() ? own->second.address()
                                                                           : block.address);
      if (kept != contents.blocks.end()) {
        kept->second.uses = block.uses;
      }
    };
    const auto on_death = [&](const Lifetime& block) {
      note_uses(block);
      if (const auto own = contents.made_up.extract(block.id)) {
        change_segment(own.mapped(), false, contents);
      } else if (const auto total = contents.totals.extract(block.id)) {
        end_block(total.mapped(), contents);
      } else {
        end_block(block.address, contents, block.waits_for_stream);
      }
    };
    LifetimeReader reader(
        device.trace, device.figures,
        {.on_birth = [&](const Lifetime& block) { begin_block(block, contents); },
         .on_death = on_death,
         .on_survivor = note_uses,
         .on_segment = [&](const pb::Segment& segment,
                           bool is_gained) { change_segment(segment, is_gained, contents); }});
    while (reader.peek() != nullptr) {
      cause_ = *reader.peek();
      const Event& event = reader.play_next();
      if (event.kind == Kind::kBlockReusable) {
        complete_frees(event.address, 1, contents);
      }
      const bool fails = event.kind == Kind::kPoolFailure || event.kind == Kind::kDriverFailure;
      if (fails && ooms.contains(event.time)) {
        begin_event("oom", event.size, event.stream != kUnknownStream ? event.stream : 0, event);
        write_pool_name(static_cast<uint32_t>(event.pool));
        out_.text("device_free").number(ooms.extract(event.time).mapped()->free());
        out_.end_dict().append();
      }
    }
    reader.play_all();
    complete_frees(0, UINT64_MAX, contents);
  }

  void write_block(const Lifetime& block, bool is_active) {
    out_.begin_dict().text("address").number(block.address).text("size").number(block.size);
    out_.text("requested_size").number(block.requested_or_size());
    out_.text("state").text(is_active ? "active_allocated" : "inactive");
    write_frames(block.birth.stack);
    write_last_use(block.uses);
    out_.end_dict().append();
  }

  // The blocks of a segment, active and inactive, must cover it exactly.
  void write_segments(uint32_t device, const Contents& contents) {
    const std::vector<pb::Segment> pieces = values_of(contents.segments);
    const std::vector<Lifetime> blocks = values_of(contents.blocks);
    for (const pb::Segment& segment : join_expandable(pieces, [](const auto&) { return true; })) {
      uint64_t used = 0;
      const auto on_block = [&](const Lifetime& block) {
        write_block(block, true);
        used += block.size;
      };
      out_.begin_dict().text("blocks").begin_list();
      walk_segment(segment, blocks, on_block, [&](uint64_t address, uint64_t size) {
        write_block({.address = address, .size = size}, false);
      });
      out_.text("device").number(device).text("address").number(segment.address());
      out_.text("total_size").number(segment.size()).text("stream").number(segment.stream());
      for (const char* key : {"allocated_size", "active_size", "requested_size"}) {
        out_.text(key).number(used);
      }
      out_.text("segment_type").text(segment.size() <= 2 * kMiB ? "small" : "large");
      write_pool("segment_pool_id", segment.private_pool());
      write_pool_name(segment.pool());
      out_.text("is_expandable").truth(segment.expandable());
      write_frames(segment.stack());
      out_.end_dict().append();
    }
  }

  static constexpr uint64_t kLowestOfDevice = uint64_t{1} << 32;

  const ProcessReport& process_;
  Pickle out_;
  std::map<uint32_t, uint32_t> stacks_;
  std::map<Frame, uint32_t> frames_;
  Event cause_;  // the event being played
  uint64_t unused_address_ = uint64_t{1} << 48;
};

}  // namespace

void write_torch(const Report& report, const Sink& write) {
  const auto has_memory = [](const ProcessReport& process) {
    return std::ranges::any_of(process.devices, [](const DeviceReport& device) {
      return device.figures.reserved().peak() != 0;
    });
  };
  if (std::ranges::count_if(report.processes, has_memory) > 1) {
    throw std::invalid_argument(
        "a PyTorch snapshot holds one process, and this run has several. Choose one with --rank or "
        "--pid.");
  }
  const auto found = std::ranges::find_if(report.processes, has_memory);
  SnapshotWriter(found != report.processes.end() ? *found : report.processes.front(), write)
      .write();
}

}  // namespace vramtap::tools
