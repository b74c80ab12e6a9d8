// A census's graph, checked, and with Python's indirections taken out: an attribute leads straight
// from its object, and a submodule or a weight straight from its module.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/ring/census.h"

namespace vramtap::collector {

using ring::EdgeKind;
using ring::NodeKind;

inline constexpr uint32_t kNowhere = UINT32_MAX;  // in place of a node or an edge

struct HeapNode {
  NodeKind kind;
  std::string_view name;
  uint64_t address;
  uint64_t number;
  bool is_users;
  bool is_held_outside;
  bool is_in_module = false;  // a module has it as a submodule or a weight
  bool is_notebook = false;   // of kGlobals
};

struct HeapEdge {
  enum class InModule : uint8_t { kNo, kSubmodule, kWeight };

  uint32_t from;
  uint32_t to;
  EdgeKind kind;
  InModule in_module = InModule::kNo;
  std::string_view name;
  uint32_t key = kNowhere;  // of kValueOf
};

class HeapGraph {
 public:
  // Nothing if the bytes are no census. They must outlive the graph.
  static std::optional<HeapGraph> parse(std::string_view bytes);

  [[nodiscard]] const HeapNode& operator[](uint32_t node) const { return nodes_[node]; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(nodes_.size()); }
  [[nodiscard]] const std::vector<HeapEdge>& edges() const { return edges_; }
  [[nodiscard]] uint32_t index_of(const HeapEdge& edge) const {
    return static_cast<uint32_t>(&edge - edges_.data());
  }
  [[nodiscard]] std::span<const HeapEdge> edges_from(uint32_t node) const {
    return std::span(edges_).subspan(starts_[node], starts_[node + 1] - starts_[node]);
  }
  // kNowhere if it has none of that name.
  [[nodiscard]] uint32_t attribute(uint32_t node, std::string_view name) const;
  [[nodiscard]] bool saw_every_object() const {
    return head_.coverage == ring::Coverage::kAllObjects;
  }
  [[nodiscard]] bool saw_users_objects() const { return head_.coverage != ring::Coverage::kPart; }
  [[nodiscard]] bool is_at_exit() const { return head_.is_at_exit != 0; }

 private:
  void sort_edges();
  void inline_dicts(bool of_modules);
  void revive_last_frames();

  std::vector<HeapNode> nodes_;
  std::vector<HeapEdge> edges_;   // by `from`
  std::vector<uint32_t> starts_;  // of each node's edges
  ring::CensusHead head_{};
};

constexpr bool is_error(NodeKind kind) {
  return kind == NodeKind::kException || kind == NodeKind::kTraceback;
}

constexpr bool is_tensor(NodeKind kind) {
  return kind == NodeKind::kTensor || kind == NodeKind::kParameter || kind == NodeKind::kTensorImpl;
}

}  // namespace vramtap::collector
