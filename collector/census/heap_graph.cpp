#include "collector/census/heap_graph.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "collector/census/names.h"
#include "proto/trace/secret_words.h"

namespace vramtap::collector {
namespace {

template <class Record>
Record record_at(std::string_view bytes, size_t start, size_t index) {
  Record record;
  std::memcpy(&record, &bytes[start + index * sizeof record], sizeof record);
  return record;
}

}  // namespace

std::optional<HeapGraph> HeapGraph::parse(std::string_view bytes) {
  if (bytes.size() < sizeof(ring::CensusHead)) {
    return std::nullopt;
  }
  const auto head = record_at<ring::CensusHead>(bytes, 0, 0);
  const size_t edges_at = sizeof head + size_t{head.nodes} * sizeof(ring::CensusNode);
  const size_t names_at = edges_at + size_t{head.edges} * sizeof(ring::CensusEdge);
  if (bytes.size() != names_at + head.name_bytes) {
    return std::nullopt;
  }
  const auto name_at = [names = bytes.substr(names_at)](size_t start) {
    const std::string_view rest =
        names.substr(std::min(start, names.size()), ring::kMaxIdentifierBytes);
    const std::string_view name = rest.substr(0, rest.find('\0'));
    return trace::has_token_form(name) ? std::string_view() : name;
  };
  HeapGraph graph;
  graph.head_ = head;
  for (size_t index = 0; index < head.nodes; ++index) {
    const auto node = record_at<ring::CensusNode>(bytes, sizeof head, index);
    if (node.kind > ring::kLastNodeKind) {
      return std::nullopt;
    }
    graph.nodes_.push_back({node.kind, name_at(node.name), node.address, node.number,
                            node.is_users != 0, node.is_held_outside != 0});
  }
  for (size_t index = 0; index < head.edges; ++index) {
    const auto edge = record_at<ring::CensusEdge>(bytes, edges_at, index);
    const bool has_key = edge.kind == EdgeKind::kValueOf;
    if (edge.from >= head.nodes || edge.to >= head.nodes || edge.kind > ring::kLastEdgeKind ||
        (has_key && edge.name >= head.nodes)) {
      return std::nullopt;
    }
    graph.edges_.push_back({.from = edge.from,
                            .to = edge.to,
                            .kind = edge.kind,
                            .name = has_key ? "" : name_at(edge.name),
                            .key = has_key ? edge.name : kNowhere});
    graph.nodes_[edge.from].is_notebook |= graph.edges_.back().name == "_oh";
  }
  graph.sort_edges();
  graph.inline_dicts(false);
  graph.inline_dicts(true);
  if (graph.is_at_exit()) {
    graph.revive_last_frames();
  }
  return graph;
}

void HeapGraph::sort_edges() {
  std::ranges::stable_sort(edges_, {}, &HeapEdge::from);
  starts_.assign(nodes_.size() + 1, 0);
  for (const HeapEdge& edge : edges_) {
    ++starts_[edge.from + 1];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

// The edge to the dict stays, as kAttributes, so that the dict does not seem to have no root.
void HeapGraph::inline_dicts(bool of_modules) {
  using InModule = HeapEdge::InModule;
  std::vector<HeapEdge> added;
  size_t entries = 0;
  for (HeapEdge& edge : edges_) {
    const bool is_in_module = of_modules && nodes_[edge.from].kind == NodeKind::kNnModule &&
                              edge.kind == EdgeKind::kAttribute;
    const InModule in_module = is_in_module && has_submodules(edge.name) ? InModule::kSubmodule
                               : is_in_module && has_weights(edge.name)  ? InModule::kWeight
                                                                         : InModule::kNo;
    const bool is_inlined =
        of_modules ? in_module != InModule::kNo : edge.kind == EdgeKind::kAttributes;
    if (!is_inlined || entries > ring::kMaxCensusEdges) {  // many objects may share one dict
      continue;
    }
    edge.kind = EdgeKind::kAttributes;
    entries += edges_from(edge.to).size();
    for (const HeapEdge& entry : edges_from(edge.to)) {
      if (entry.kind == EdgeKind::kValue) {
        added.push_back({edge.from, entry.to, EdgeKind::kAttribute, in_module, entry.name});
        nodes_[entry.to].is_in_module |= in_module != InModule::kNo;
      }
    }
  }
  edges_.insert(edges_.end(), added.begin(), added.end());
  sort_edges();
}

// The exception that ends a job keeps the frames that were running. They, and not the exception,
// are what held the memory.
void HeapGraph::revive_last_frames() {
  std::vector<bool> was_met(size());
  for (const HeapEdge& variable : edges_) {
    if (variable.kind != EdgeKind::kVariable ||
        !is_last_exception(nodes_[variable.from].name, variable.name)) {
      continue;
    }
    uint32_t link = variable.to;
    while (link != kNowhere && nodes_[link].kind == NodeKind::kTraceback && !was_met[link]) {
      was_met[link] = true;
      const uint32_t traceback = std::exchange(link, kNowhere);
      for (const HeapEdge& edge : edges_from(traceback)) {
        if (nodes_[edge.to].kind == NodeKind::kFrame) {
          nodes_[edge.to].kind = NodeKind::kRunningFrame;
        } else if (nodes_[edge.to].kind == NodeKind::kTraceback) {
          link = edge.to;
        }
      }
    }
  }
}

uint32_t HeapGraph::attribute(uint32_t node, std::string_view name) const {
  for (const HeapEdge& edge : edges_from(node)) {
    if ((edge.kind == EdgeKind::kAttribute || edge.kind == EdgeKind::kValue) && edge.name == name) {
      return edge.to;
    }
  }
  return kNowhere;
}

}  // namespace vramtap::collector
