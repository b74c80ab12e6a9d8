// Turns one device of a snapshot into the events that tracing would have given.
//
// The entries may begin late, and give only the size that was requested. So what was there before
// the first entry is worked out backwards from the dump, and each block's size from where it lies.
#pragma once

#include <functional>

#include "collector/ledger/segments.h"
#include "tools/load/allocator_settings.h"
#include "tools/load/snapshot/inference.h"

namespace vramtap::tools {

class DeviceHistory {
 public:
  // It sets each event's time.
  using Sink = std::function<void(Event)>;

  DeviceHistory(DeviceOrdinal ordinal, SnapshotContents& contents, Sink sink);

  // Call these in order: the first, the second as long as there is a next entry, and the third.
  void play_start();
  void play_next();
  void play_end();

  [[nodiscard]] const HistoryEntry* next() const {
    return next_ < device_.entries.size() ? &device_.entries[next_] : nullptr;
  }
  // True if there was memory before the first entry.
  [[nodiscard]] bool begins_late() const { return begins_late_; }
  // False if the entries do not lead to the dump. Then the dump counts.
  [[nodiscard]] bool is_consistent() const { return is_consistent_; }
  // False if a block of the dump has another size than the allocator's rules give it.
  [[nodiscard]] bool has_known_settings() const { return has_known_settings_; }

 private:
  struct HeldBlock {
    Event birth;
    bool is_pending = false;
    bool has_own_segment = false;
  };

  void find_blocks_at_start(bool frees_name_births);
  void find_segments_at_start();
  void link_to_dump(HistoryEntry& entry, const DumpedBlock& block);
  [[nodiscard]] uint64_t size_of_block(uint64_t address, uint64_t requested) const;

  void emit(Event event);
  void gain(const Event& segment);
  void lose(uint64_t address, uint64_t size, StackId stack, uint8_t flags = 0);
  void allocate(HeldBlock block);
  void free(uint64_t address, StackId stack, bool is_deferred);
  void forget(uint64_t address);
  void free_blocks_in(uint64_t address, uint64_t size);
  void play_allocation(const HistoryEntry& entry);
  void play_completion(const HistoryEntry& entry);
  void play_oom(const HistoryEntry& entry);

  DeviceOrdinal ordinal_;
  DumpedDevice& device_;
  AllocatorSettings settings_;
  Sink sink_;
  std::vector<BackwardPass> passes_;
  std::vector<std::pair<HistoryEntry*, const DumpedBlock*>> survivors_;
  bool has_free_requests_ = false;
  bool has_free_completions_ = false;

  size_t next_ = 0;
  size_t next_pass_ = 0;
  ledger::Segments segments_;
  std::map<uint64_t, HeldBlock> blocks_;  // by address
  bool begins_late_ = false;
  bool is_consistent_ = true;
  bool has_known_settings_ = true;
};

}  // namespace vramtap::tools
