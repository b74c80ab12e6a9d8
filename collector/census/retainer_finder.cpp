#include "collector/census/retainer_finder.h"

#include <set>

#include "collector/census/kept_blocks.h"

namespace vramtap::collector {
namespace {

struct Training {
  uint32_t optimizer = kNowhere;
  bool gets_gradients = false;
};

// By the module's node.
std::unordered_map<uint32_t, Training> training_of_modules(const std::vector<ObjectRole>& roles) {
  std::unordered_map<uint32_t, Training> all;
  for (const ObjectRole& one : roles) {
    if (one.role == pb::Retainer::PARAMETER) {
      Training& training = all[one.module];
      training.optimizer = one.optimizer != kNowhere ? one.optimizer : training.optimizer;
      training.gets_gradients |= one.gets_gradient;
    }
  }
  return all;
}

}  // namespace

// One that has no variable, such as a compiler's graph, counts as a part of its caller.
void RetainerFinder::define_call(const KnownModule& known, uint32_t id, uint32_t outer) {
  pb::NnModule& module = *unwritten_.add_nn_modules();
  module.set_id(id);
  module.set_path(known.has_variable || outer == 0 ? known.own.path() : "");
  module.set_outer(outer);
}

void RetainerFinder::add_called_module(uint32_t id, const ring::NnModuleHead& head) {
  KnownModule& known = modules_[{head.address, head.type}];
  known.calls.emplace_back(id, head.outer);
  define_call(known, id, known.calls.back().second);
}

void RetainerFinder::add_part(uint32_t number, std::string_view bytes) {
  constexpr size_t kLargest = sizeof(ring::CensusHead) + ring::kMaxCensusNameBytes +
                              ring::kMaxCensusNodes * sizeof(ring::CensusNode) +
                              ring::kMaxCensusEdges * sizeof(ring::CensusEdge);
  if (number == 1 || parts_.size() > kLargest) {
    parts_.clear();
  }
  parts_ += bytes;
}

// A model gets its variable only once it is built, so a later census may know a better path.
std::unordered_map<uint32_t, uint32_t> RetainerFinder::describe_modules(
    const CensusReading& census) {
  const HeapGraph& graph = census.graph;
  std::unordered_map<uint32_t, Training> training = training_of_modules(census.roles);
  std::unordered_map<uint32_t, uint32_t> ids;
  std::set<AddressAndType> alive;
  for (const auto& [node, module] : census.modules.by_node()) {
    const AddressAndType key{graph[node].address, graph[node].number};
    alive.insert(key);
    KnownModule& known = modules_[key];
    pb::NnModule& own = known.own;
    const std::string before = own.SerializeAsString();
    own.set_id(ids[node] = own.id() != 0 ? own.id() : ++last_module_);
    own.set_type(std::string(graph[node].name));
    own.set_gets_gradients(own.gets_gradients() || training[node].gets_gradients);
    if (training[node].optimizer != kNowhere) {
      own.set_optimizer(std::string(graph[training[node].optimizer].name));
    }
    if (own.path() != module.path && (module.has_variable || !known.has_variable)) {
      own.set_path(module.path);
      known.has_variable = module.has_variable;
      for (const auto& [id, outer] : known.calls) {
        define_call(known, id, outer);
      }
    }
    if (own.SerializeAsString() != before) {
      *unwritten_.add_nn_modules() = own;
    }
  }
  // Another module may get a dead one's address, and must not rename it.
  if (graph.saw_every_object()) {
    std::erase_if(modules_, [&](const auto& entry) { return !alive.contains(entry.first); });
  }
  return ids;
}

uint32_t RetainerFinder::id_for(const pb::Retainer& retainer) {
  constexpr size_t kMostRetainers = size_t{1} << 17;
  const std::string key = retainer.SerializeAsString();
  if (retainers_.size() == kMostRetainers && !retainers_.contains(key)) {
    return 0;
  }
  const auto [entry, is_new] = retainers_.try_emplace(key, retainers_.size() + 1);
  if (is_new) {
    (*unwritten_.add_retainers() = retainer).set_id(entry->second);
    traits_.push_back({retainer.root(), retainer.in_collection()});
  }
  return entry->second;
}

RetainerFinder::Traits RetainerFinder::traits_of(uint32_t retainer) const {
  return retainer != 0 && retainer <= traits_.size() ? traits_[retainer - 1] : Traits{};
}

// Whether this census would have met a block, if that still had this retainer.
bool RetainerFinder::would_see(const HeapGraph& graph, uint32_t retainer) const {
  const pb::Retainer::Root root = traits_of(retainer).root;
  const bool needs_all_objects = root == pb::Retainer::LIBRARY_VARIABLE ||
                                 root == pb::Retainer::LAST_EXCEPTION ||
                                 root > pb::Retainer::AUTOCAST_CACHE;
  return needs_all_objects ? graph.saw_every_object() : graph.saw_users_objects();
}

// When main() returns, its variables may be left as garbage. They, and not the cycle, kept the
// memory while the job ran. Returns the starts of the paths of such garbage.
std::set<std::string> RetainerFinder::left_by_the_end(const std::vector<KeptBlock>& kept) const {
  std::set<std::string> starts;
  for (const KeptBlock& one : kept) {
    const Traits before = traits_of(one.block->retainer);
    if (one.retainer.root() == pb::Retainer::GARBAGE && before.in_collection &&
        before.root != pb::Retainer::GARBAGE) {
      starts.insert(one.retainer.steps(0));
    }
  }
  return starts;
}

std::vector<Event> RetainerFinder::changes_at(const Event& census, const ledger::Ledger& ledger) {
  const std::string bytes = std::move(censuses_.front());
  censuses_.pop_front();
  const std::optional<HeapGraph> graph = HeapGraph::parse(bytes);
  // The census thread publishes without the GIL, so another thread's later census may overtake it.
  if (!graph || census.began() < last_began_) {
    return {};
  }
  last_began_ = census.began();
  // A block that is newer than the census may have taken the address of one that it saw.
  std::vector<const ledger::LiveMemory*> blocks = ledger.allocated_memory();
  std::erase_if(blocks, [&](const ledger::LiveMemory* block) {
    return block->event.time > census.began() || block->event.address == 0;
  });
  std::ranges::sort(blocks, {}, [](const ledger::LiveMemory* one) { return one->event.address; });

  CensusReading reading(*graph);
  std::unordered_map<uint32_t, uint32_t> module_ids = describe_modules(reading);
  const std::vector<KeptBlock> kept = reading.kept_among(blocks);
  const std::set<std::string> left =
      graph->is_at_exit() ? left_by_the_end(kept) : std::set<std::string>();
  std::vector<Event> changes;
  auto next = kept.begin();
  for (const ledger::LiveMemory* block : blocks) {
    uint32_t retainer = would_see(*graph, block->retainer) ? 0 : block->retainer;
    uint32_t owner = block->owner;
    if (next != kept.end() && next->block == block) {
      const bool is_left =
          next->retainer.root() == pb::Retainer::GARBAGE && left.contains(next->retainer.steps(0));
      retainer = is_left ? block->retainer : id_for(next->retainer);
      owner = next->module != kNowhere ? module_ids[next->module] : owner;
      ++next;
    }
    if (retainer != block->retainer || owner != block->owner) {
      changes.push_back({.time = census.time,
                         .address = block->event.address,
                         .size = owner,
                         .extra = retainer,
                         .kind = Kind::kRetained,
                         .device = block->event.device,
                         .pool = block->event.pool});
    }
  }
  return changes;
}

}  // namespace vramtap::collector
