// Turns each census into definitions, and into events that give blocks their retainers.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "collector/ledger/ledger.h"
#include "proto/ring/definition.h"

namespace vramtap::collector {

class HeapGraph;
struct CensusReading;
struct KeptBlock;

class RetainerFinder {
 public:
  // New retainers and modules are added to `unwritten`.
  explicit RetainerFinder(pb::Definitions& unwritten) : unwritten_(unwritten) {}

  void add_called_module(uint32_t id, const ring::NnModuleHead& head);
  void add_part(uint32_t number, std::string_view bytes);
  // A kCensus has been read from the ring. It may reach the ledger only after further ones have.
  void end_parts() { censuses_.push_back(std::exchange(parts_, {})); }

  // The kRetained events for the oldest such census. The ledger must have all events before it.
  std::vector<Event> changes_at(const Event& census, const ledger::Ledger& ledger);

 private:
  struct KnownModule {
    pb::NnModule own;                                  // the definition that its weights refer to
    std::vector<std::pair<uint32_t, uint32_t>> calls;  // the job's ids, each with its outer one
    bool has_variable = false;
  };
  struct Traits {
    pb::Retainer::Root root = pb::Retainer::NATIVE_CODE;
    bool in_collection = false;
  };
  using AddressAndType = std::pair<uint64_t, uint64_t>;

  // Returns their ids by node.
  std::unordered_map<uint32_t, uint32_t> describe_modules(const CensusReading& census);
  void define_call(const KnownModule& known, uint32_t id, uint32_t outer);
  uint32_t id_for(const pb::Retainer& retainer);
  [[nodiscard]] Traits traits_of(uint32_t retainer) const;
  [[nodiscard]] bool would_see(const HeapGraph& graph, uint32_t retainer) const;
  [[nodiscard]] std::set<std::string> left_by_the_end(const std::vector<KeptBlock>& kept) const;

  pb::Definitions& unwritten_;
  std::string parts_;
  std::deque<std::string> censuses_;
  std::map<AddressAndType, KnownModule> modules_;
  uint64_t last_began_ = 0;
  uint32_t last_module_ = kLastCalledModule;
  std::unordered_map<std::string, uint32_t> retainers_;  // ids, by the serialized message
  std::vector<Traits> traits_;                           // of each, from id 1
};

}  // namespace vramtap::collector
