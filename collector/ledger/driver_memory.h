// What the process holds from the driver, by CUDA's rules of ownership: memory lives while an
// address, a handle or a mapping refers to it.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "collector/ledger/accounts.h"

namespace vramtap::ledger {

class DriverMemory {
 public:
  explicit DriverMemory(Accounts& accounts) : accounts_(accounts) {}

  // For the driver's kinds of event. Returns the device that the event was about, if it is known.
  DeviceOrdinal apply(const Event& event);

  // Turns the direct allocation at the address of `claim` into a segment of the pool that claims
  // it.
  void claim_late(const Event& claim);

  // The event that allocated the memory at `address`, or null.
  [[nodiscard]] const Event* find(uint64_t address) const;

  LiveMemory* starting_at(uint64_t address) {
    const auto found = addresses_.find(address);
    return found != addresses_.end() ? &found->second.allocation->memory : nullptr;
  }

  // An address range that has lost or regained its memory. take_changed_ranges() returns those
  // since its last call.
  struct ChangedRange {
    uint64_t address;
    uint64_t size;
    DeviceOrdinal device;
    bool is_mapped;
  };
  std::vector<ChangedRange> take_changed_ranges() { return std::exchange(changed_, {}); }

  void list(DeviceOrdinal device, std::vector<const LiveMemory*>& live) const;
  // Adds the events that would make all of it again.
  void add_state(std::vector<trace::StateEvent>& state) const;
  [[nodiscard]] size_t size() const {
    return addresses_.size() + handles_.size() + mappings_.size();
  }
  [[nodiscard]] uint64_t unmatched_frees() const { return unmatched_frees_; }
  [[nodiscard]] uint64_t unseen_frees() const { return unseen_frees_; }

 private:
  struct DriverAllocation {
    LiveMemory memory;
    uint64_t references = 0;
    bool is_shared = false;  // so each range that it is mapped to is exposed
  };
  // An address, a handle or a mapping that keeps an allocation alive.
  struct Reference {
    std::shared_ptr<DriverAllocation> allocation;
    uint64_t count = 0;  // a handle may be retained, and an imported address opened, many times
    Event origin;        // the event that created this reference
  };
  using ReferenceMap = std::map<uint64_t, Reference>;

  // What a thread's last release removed, so that it can be restored if the call fails.
  struct LastRelease {
    ReferenceMap* table = nullptr;
    std::vector<std::pair<uint64_t, Reference>> entries;
    bool unmatched = false;
  };

  DeviceOrdinal create(ReferenceMap& table, uint64_t key, const Event& event);
  DeviceOrdinal add_reference(ReferenceMap& table, uint64_t key, const Reference& reference,
                              uint64_t time);
  DeviceOrdinal drop_reference(ReferenceMap& table, ReferenceMap::iterator entry, uint64_t time);
  DeviceOrdinal release(ReferenceMap& table, uint64_t key, const Event& event);
  DeviceOrdinal retain(const Event& event);
  DeviceOrdinal map(const Event& event);
  DeviceOrdinal unmap(const Event& event);
  void retract(const Event& event);
  void share(const Event& event);
  DeviceOrdinal destroy_context(const Event& event);
  void replace_event(LiveMemory& memory, const Event& changed, uint64_t time);
  LastRelease& start_release(ReferenceMap& table, const Event& event);

  Accounts& accounts_;
  ReferenceMap addresses_;
  ReferenceMap handles_;
  ReferenceMap mappings_;
  std::unordered_set<uint64_t> graph_addresses_;
  std::unordered_map<uint64_t, DeviceOrdinal> contexts_;
  std::unordered_map<uint32_t, LastRelease> last_releases_;  // by thread
  std::vector<ChangedRange> changed_;
  uint64_t unmatched_frees_ = 0;
  uint64_t unseen_frees_ = 0;
};

}  // namespace vramtap::ledger
