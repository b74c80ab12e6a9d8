// How to make a retainer let go.
#pragma once

#include "tools/attribute/retainers.h"

namespace vramtap::tools {

enum class Release : uint8_t {
  kDrop,  // nothing about the path calls for more
  kDetach,
  kRemoveHook,
  kBoundMemo,
  // From here on, what is kept is of no use to the job, whether or not it grows.
  kCloneView,
  kLeaveHandler,
  kDropException,
  kClearLastException,
  kClearOutputs,
  kNoAutocastCache,
  kUseAutogradGrad,
  kBreakGraphCycle,
  kBreakCycle,
};

inline Release release_for(const KeptGroup& kept) {
  const pb::Retainer& retainer = *kept.main;
  switch (retainer.root()) {
    case pb::Retainer::HANDLED_EXCEPTION:
      return Release::kLeaveHandler;
    case pb::Retainer::LAST_EXCEPTION:
      return Release::kClearLastException;
    case pb::Retainer::NOTEBOOK_OUTPUT:
      return Release::kClearOutputs;
    case pb::Retainer::AUTOCAST_CACHE:
      return Release::kNoAutocastCache;
    case pb::Retainer::GRAD_CYCLE:
      return Release::kUseAutogradGrad;
    case pb::Retainer::GRAPH_CYCLE:
      return Release::kBreakGraphCycle;
    case pb::Retainer::GARBAGE:
      return Release::kBreakCycle;
    default:
      break;
  }
  if (retainer.through_exception()) {
    return Release::kDropException;
  }
  if (kept.in_graphs > kept.bytes / 2) {
    return Release::kDetach;
  }
  // A running function may well have a view that it is about to use, and so may a module.
  const bool lasts = retainer.in_collection() || retainer.root() == pb::Retainer::USERS_VARIABLE;
  return kept.view_ratio != 0 && lasts && retainer.role() == pb::Retainer::NONE
             ? Release::kCloneView
         : retainer.through_hook() ? Release::kRemoveHook
         : retainer.through_memo() ? Release::kBoundMemo
                                   : Release::kDrop;
}

// What letting go would free at once. 0 if the job may need those blocks.
inline uint64_t needless_bytes(const KeptGroup& kept) {
  const Release release = release_for(kept);
  if (release == Release::kNoAutocastCache && kept.category != Category::kRetained) {
    return 0;
  }
  return release < Release::kCloneView    ? 0
         : release == Release::kCloneView ? kept.bytes - kept.bytes / kept.view_ratio
                                          : kept.bytes;
}

}  // namespace vramtap::tools
