// The one reader of a trace's events. It plays them through the ledger, as the collector did, and
// tells a visitor of each lifetime on one device. It holds only the blocks that are alive.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "collector/ledger/ledger.h"
#include "tools/load/lifetime.h"
#include "tools/load/trace.h"

namespace vramtap::tools {

// A device's figures after some event.
struct Levels {
  uint64_t allocated = 0;
  uint64_t reserved = 0;
  std::optional<uint64_t> footprint;

  bool operator==(const Levels&) const = default;
};

// Any of these may be left empty.
struct LifetimeVisitor {
  std::function<void(const Lifetime&)> on_birth;
  std::function<void(const Lifetime&)> on_death;
  // After the last event, for each block that is still alive, oldest first.
  std::function<void(const Lifetime&)> on_survivor;
  // For a segment or a part of one, unless it lies inside memory that is counted already.
  std::function<void(const pb::Segment&, bool is_gained)> on_segment;
  bool wants_uses = true;  // reading is faster without them
};

// Some consecutive events of a trace.
struct EventRange {
  const pb::KeyframePlace* start = nullptr;  // null for the trace's own start
  uint64_t end = UINT64_MAX;                 // how many events the job had had by then
};
using Excerpt = std::vector<EventRange>;

// Of a long trace, what stands for all: its first steps, those at the device's peak, and its last.
// Empty if the trace has no keyframe.
Excerpt excerpt_of(const Trace& trace, const pb::DeviceSummary& device);

// Where events are left out, one kRestart takes their place. Playing it ends each block that was
// freed meanwhile, and begins each that was made and is still alive.
class LifetimeReader : ledger::ChangeListener {
 public:
  // Reads nothing by itself: the events are given to play(). For rebuilding a summary.
  explicit LifetimeReader(const Catalog& catalog);
  // Opens the trace's file again. Its ledger keeps no ages or loops, since the summary has those.
  LifetimeReader(const Trace& trace, const pb::DeviceSummary& device, LifetimeVisitor visitor = {});
  LifetimeReader(const LifetimeReader&) = delete;
  LifetimeReader& operator=(const LifetimeReader&) = delete;

  // Call it before the first event. An empty excerpt is the whole trace.
  void read_only(Excerpt excerpt);

  // The next event, which is not played yet. Null at the end of the file, or at its first damage.
  const Event* peek();
  // Plays it, and returns it with its device filled in. The events of all devices come this way.
  const Event& play_next() { return play(chunk_[next_++]); }
  // Plays all that is left, and then tells of the survivors.
  void play_all();
  const Event& play(const Event& event);

  [[nodiscard]] Levels levels() const;
  ledger::Ledger& ledger() { return ledger_; }

 private:
  void read_on();
  void on_block(const ledger::LiveMemory& block, bool is_born) override;
  void on_segment(const Event& segment, bool is_gained) override;

  const pb::DeviceSummary* device_ = &pb::DeviceSummary::default_instance();
  LifetimeVisitor visitor_;
  ledger::Ledger ledger_;
  std::optional<trace::Reader> file_;
  std::vector<Event> chunk_;
  size_t next_ = 0;  // in `chunk_`
  Excerpt ranges_;   // those that are left, the current one last
  std::optional<trace::Keyframe> restart_;
  int restarts_ = 0;
  Event cause_;
  uint64_t last_birth_ = 0;
};

}  // namespace vramtap::tools
