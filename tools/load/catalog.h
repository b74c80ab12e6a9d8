// A trace's definitions, by id. An id that was never defined gives something empty, not an error:
// a trace may have been cut anywhere.
#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "proto/ring/event.h"
#include "trace.pb.h"

namespace vramtap::tools {

// The strings are views into the catalog. A field that is unknown is empty, or 0.
struct Frame {
  std::string_view function;
  std::string_view file;
  uint32_t line = 0;
  bool python = false;
  std::string_view module;
  uint64_t address = 0;  // in the module
  uint32_t digest = 0;   // of the line's text

  auto operator<=>(const Frame&) const = default;
};

struct Stack {
  // Innermost first: native frames, Python frames, then those of the thread that called backward().
  std::vector<Frame> frames;
  std::string_view node;       // the autograd node, in backward
  std::vector<Frame> forward;  // the Python frames that made that node
  size_t own_frames = 0;       // how many of `frames` belong to this thread
  uint32_t python_chain = 0;
  bool records_graph = false;     // autograd is on: this line has just made a node
  bool may_record_graph = false;  // also true in a snapshot, which does not say
  // In a snapshot with no native frames, all the operators of a line share one stack.
  bool is_whole_line = false;
  bool in_python_gc = false;  // Python's cycle collector is running

  auto operator<=>(const Stack&) const = default;
};

template <class Map>
const typename Map::mapped_type& find_or_empty(const Map& map, uint32_t id) {
  const auto found = map.find(id);
  return found != map.end() ? found->second : Map::mapped_type::default_instance();
}

// The card that a dry run stood in for. Empty for a run on a real one.
std::string_view dry_card_of(const pb::Process& process);

class Catalog {
 public:
  void add(pb::Definitions& definitions);
  void set_rank(int rank) { process_.set_rank(rank); }
  // Forgets shapes, retainers, modules, and all stacks but these and those of a dry run's facts.
  void trim(std::set<uint32_t> stacks);

  [[nodiscard]] bool is_trimmed() const { return is_trimmed_; }
  [[nodiscard]] bool has_process() const { return has_process_; }
  [[nodiscard]] const pb::Process& process() const { return process_; }
  [[nodiscard]] const pb::Device& device(uint32_t ordinal) const {
    return find_or_empty(devices_, ordinal);
  }
  [[nodiscard]] const pb::Pool& pool(uint32_t id) const { return find_or_empty(pools_, id); }
  // True if only the pool's reserved bytes are known, and not what is in use.
  [[nodiscard]] bool is_opaque(uint32_t id) const {
    return static_cast<Detail>(pool(id).detail()) == Detail::kReserved;
  }
  [[nodiscard]] const std::map<uint32_t, pb::Pool>& pools() const { return pools_; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  // By kind, scope, stack and name.
  using DryFacts = std::map<std::tuple<uint32_t, uint32_t, uint32_t, std::string>, pb::DryFact>;
  [[nodiscard]] const DryFacts& dry_facts() const { return dry_facts_; }
  // Versions by name.
  [[nodiscard]] const std::map<std::string, std::string>& packages() const { return packages_; }
  // Empty if it was not set, or is not one of the environment variables that a trace keeps.
  [[nodiscard]] std::string_view variable(std::string_view name) const;

  [[nodiscard]] bool has_variable(std::string_view name) const;
  // True if the job ran this version of the package or a later one. False if that is unknown.
  [[nodiscard]] bool has_package_at_least(const std::string& name, int major, int minor) const;

  // A text of settings that the pool parsed, at its start or later.
  [[nodiscard]] std::string_view allocator_settings(uint32_t id) const {
    return find_or_empty(allocator_settings_, id).text();
  }
  [[nodiscard]] std::string_view mark_name(uint32_t id) const {
    return find_or_empty(mark_names_, id).text();
  }
  [[nodiscard]] Stack stack(StackId id) const;
  [[nodiscard]] std::vector<Frame> frames_of(uint32_t chain) const;
  [[nodiscard]] const pb::Shape* shape(uint32_t id) const;        // null if there is none
  [[nodiscard]] const pb::Retainer* retainer(uint32_t id) const;  // likewise
  // "model.layers.5.mlp". One that no census met, or that many layers share, is taken to be a part
  // of the module that called it.
  [[nodiscard]] std::string_view module_path(uint32_t id, int depth = 0) const;
  [[nodiscard]] const std::unordered_map<uint32_t, pb::NnModule>& nn_modules() const {
    return nn_modules_;
  }
  [[nodiscard]] const std::vector<pb::Card>& cards() const { return cards_; }
  // The Python chains that made an autograd node which a backward pass later ran.
  [[nodiscard]] const std::set<uint32_t>& forward_chains() const { return forward_chains_; }

 private:
  [[nodiscard]] std::string_view text(uint32_t id) const {
    return find_or_empty(strings_, id).text();
  }
  void append_chain(uint32_t id, std::vector<Frame>& frames) const;

  bool has_process_ = false;
  bool is_trimmed_ = false;
  pb::Process process_;
  std::map<uint32_t, pb::Device> devices_;
  std::map<uint32_t, pb::Pool> pools_;
  std::vector<std::string> notes_;
  DryFacts dry_facts_;
  std::map<std::string, std::string> packages_;
  std::vector<pb::Card> cards_;
  std::set<uint32_t> forward_chains_;
  std::unordered_map<uint32_t, pb::Shape> shapes_;
  std::unordered_map<uint32_t, pb::Retainer> retainers_;
  std::unordered_map<uint32_t, pb::NnModule> nn_modules_;
  std::unordered_map<uint32_t, pb::String> strings_;
  std::unordered_map<uint32_t, pb::String> mark_names_;
  std::unordered_map<uint32_t, pb::String> allocator_settings_;
  std::unordered_map<uint32_t, pb::Location> locations_;
  std::unordered_map<uint32_t, pb::Chain> chains_;
  std::unordered_map<uint32_t, pb::Stack> stacks_;
};

}  // namespace vramtap::tools
