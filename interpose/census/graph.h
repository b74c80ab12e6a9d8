// The objects that a census has met, and the references between them.
#pragma once

#include "interpose/census/page_vector.h"
#include "proto/ring/census.h"

namespace vramtap::interpose {

using ring::EdgeKind;
using ring::NodeKind;

// How a node's references are found.
enum class References : uint8_t {
  kNone,
  kTraversed,  // by its type's tp_traverse
  kOfJaxArray,
  // PyTorch's own tp_traverse functions read C++ objects that another thread may be changing.
  kOfTensor,
  kOfWrapper,  // a storage or a grad_fn
  kOfContext,  // of a custom autograd function
  kOfBoundObject,
  kOfCxxObject,
};

struct ObjectKind {
  NodeKind kind;
  References references;
};

// Nodes and edges are numbered from 1, in the order in which they were added. 0 is none.
class ObjectGraph {
 public:
  struct Node {
    uintptr_t address;
    uint32_t last_edge;  // that leads to it
    NodeKind kind;
    References references;
    bool is_python;
    bool is_users;
  };
  struct Edge {
    uint32_t from : 27;
    uint32_t kind : 5;
    uint32_t earlier_edge;  // to the same node
  };

  // False if there is no memory. No two objects may lie within one granule.
  bool prepare(int granule_bits);

  [[nodiscard]] uint32_t find(uintptr_t address) const {
    const uint32_t node = *slot_for(address);
    return nodes_[node].address == address ? node : 0;
  }
  // The two reads that find() would wait for, in their order.
  [[gnu::always_inline]] void prefetch_slot(uintptr_t address) const {
    __builtin_prefetch(slot_for(address));
  }
  [[gnu::always_inline]] void prefetch_node(uintptr_t address) const {
    __builtin_prefetch(&nodes_[*slot_for(address)]);
  }

  // A node that find() should not know is added with `is_indexed` false.
  uint32_t add(const Node& node, bool is_indexed = true);
  // Nothing keeps a root alive, so an edge to one is dropped.
  void link(uint32_t from, uint32_t to, EdgeKind kind) {
    if (from == 0 || to == 0 || nodes_[to].kind <= ring::kLastRootKind) {
      return;
    }
    if (edges_.push({from, static_cast<uint32_t>(kind), nodes_[to].last_edge})) {
      nodes_[to].last_edge = edges_.size() - 1;
    } else {
      is_full_ = true;
    }
  }

  Node& operator[](uint32_t node) { return nodes_[node]; }
  [[nodiscard]] uint32_t size() const { return nodes_.size(); }
  [[nodiscard]] bool is_full() const;

  template <class Visit>
  void for_each_edge_to(uint32_t node, Visit visit) const {
    for (uint32_t edge = nodes_[node].last_edge; edge != 0; edge = edges_[edge].earlier_edge) {
      visit(uint32_t{edges_[edge].from}, static_cast<EdgeKind>(edges_[edge].kind));
    }
  }

 private:
  static constexpr size_t kTopSlots = size_t{1} << 15;

  [[nodiscard]] const uint32_t* slot_for(uintptr_t address) const {
    static constexpr uint32_t kEmpty = 0;
    const uint32_t region = index_[address >> 32 & (kTopSlots - 1)];
    const uint32_t leaf = region != 0 ? index_[region + (address >> 16 & 0xffff)] : 0;
    return leaf != 0 ? &index_[leaf + ((address & 0xffff) >> granule_bits_)] : &kEmpty;
  }

  // A radix tree by address. Unlike a hash table, it keeps the heap's neighbours together.
  PageVector<uint32_t> index_;
  PageVector<Node> nodes_;
  PageVector<Edge> edges_;
  uint64_t most_bytes_ = 0;
  // No two objects of interest start in one granule.
  int granule_bits_ = 0;
  bool is_full_ = false;
};

}  // namespace vramtap::interpose
