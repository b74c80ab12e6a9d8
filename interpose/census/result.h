// What a walk found, cut down to what leads to device memory or to a torch.nn.Module, with names.
#pragma once

#include "interpose/census/python_names.h"
#include "interpose/census/walk.h"
#include "interpose/process/recording.h"

namespace vramtap::interpose {

// It must be made in zeroed pages.
class CensusResult {
 public:
  // Needs the GIL. Returns false if there was no memory.
  bool gather(HeapWalk& walk);
  // Needs no GIL. Returns false if a part was lost.
  bool publish(Recording& recording, bool is_at_exit) const;

 private:
  struct Reference {
    uint32_t from;
    uint32_t to;
    EdgeKind kind;
  };
  // By the graph's number for the node.
  struct Mark {
    uint32_t number;  // in the result, from 1; 0 if it is left out
    uint32_t parent;  // the node whose edges are being added, if that has one to this
    bool is_named;
  };

  bool choose_nodes(ObjectGraph& graph);
  ring::CensusNode describe(HeapWalk& walk, uint32_t node);
  void add_edges_of(HeapWalk& walk, std::span<const Reference> references);
  void add_named_edge(HeapWalk& walk, uint32_t from, const NamedReference& reference);
  void add_edge(uint32_t from, uint32_t to, EdgeKind kind, uint32_t name);
  uint32_t name_for(ObjectPointer str);
  uint32_t name_for(const char* text);
  uint32_t remember_name(const void* source, std::string_view text);

  PageVector<Mark> marks_;
  PageVector<ring::CensusNode> nodes_;
  PageVector<ring::CensusEdge> edges_;
  PageVector<char> names_;
  struct KnownName {
    const void* source;
    uint32_t start;
  };
  KnownName known_names_[4093];
  ring::Coverage coverage_;
  bool is_whole_;  // nothing was left out for lack of room
};

}  // namespace vramtap::interpose
