// Turns each census into definitions, and into events that give blocks their retainers.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "collector/ledger/ledger.h"
#include "proto/ring/definition.h"

namespace vramtap::collector {

class HeapGraph;
class ModuleTree;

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
    uint32_t id = 0;
    std::vector<std::pair<uint32_t, uint32_t>> calls;  // the job's ids, each with its outer one
    std::string path;
    bool has_variable = false;
  };
  using AddressAndType = std::pair<uint64_t, uint64_t>;

  // Returns their ids by node.
  std::unordered_map<uint32_t, uint32_t> name_modules(const HeapGraph& graph,
                                                      const ModuleTree& tree);
  void define_module(uint32_t id, const std::string& path, uint32_t outer);
  uint32_t id_for(const pb::Retainer& retainer);

  pb::Definitions& unwritten_;
  std::string parts_;
  std::deque<std::string> censuses_;
  std::map<AddressAndType, KnownModule> modules_;
  uint32_t last_module_ = kLastCalledModule;
  std::unordered_map<std::string, uint32_t> retainers_;
};

}  // namespace vramtap::collector
