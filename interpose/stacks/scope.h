// What a framework is doing on this thread, where the stack frames do not show it.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "interpose/process/x86_64.h"
#include "proto/ring/event.h"

namespace vramtap::interpose {

struct Dtype {
  std::string_view name;
  uint32_t bytes = 0;
};

struct Tensor {
  std::span<const int64_t> sizes;
  const Dtype* dtype = nullptr;  // in static storage; null if there is no tensor
};

struct AutogradNode {
  const void* const* vtable = nullptr;  // null outside backward
  StackId caller = StackId::kNone;      // the stack, on another thread, that called backward()
  uint32_t forward_chain = 0;           // the Python frames that made the node
  uint32_t nn_module = 0;               // the torch.nn.Module that did
};

struct GuestPool;

struct Scope {
  AutogradNode node;
  Tensor tensor;                       // what the next allocation is for
  void (*on_leave)() = nullptr;        // called however the scope is left
  const GuestPool* serving = nullptr;  // see serve_request()
  const void* allocator = nullptr;
};

// Scopes are copied here and not pointed to on the stack. A greenlet that switches inside a scope
// overwrites the stack; with copies, that may give a wrong label but never a fault.
struct ThreadScopes {
  static constexpr size_t kMost = 8;
  size_t depth;
  Scope all[1 + kMost];  // the first stays empty
};
inline constinit thread_local ThreadScopes thread_scopes{};

// An empty one outside any scope, and inside too many.
inline const Scope& current_scope() {
  return thread_scopes.all[thread_scopes.depth <= ThreadScopes::kMost ? thread_scopes.depth : 0];
}

// A new scope, inside the same autograd node as the current one.
inline Scope inner_scope() {
  return {.node = thread_scopes.all[std::min(thread_scopes.depth, ThreadScopes::kMost)].node};
}

inline void leave_scope() {
  const auto on_leave = current_scope().on_leave;
  thread_scopes.depth -= thread_scopes.depth != 0 ? 1 : 0;
  if (on_leave != nullptr) {
    on_leave();
  }
}

template <class Body>
[[gnu::hot, gnu::flatten]] void call_body(void* body) {
  (*static_cast<Body*>(body))();
}

// Runs body(), which may throw, with `scope` current.
template <class Body>
[[gnu::always_inline]] inline void call_in_scope(const Scope& scope, Body body) {
  if (++thread_scopes.depth <= ThreadScopes::kMost) {
    thread_scopes.all[thread_scopes.depth] = scope;
  }
  vramtap_call_in_scope(call_body<Body>, &body);
  leave_scope();
}

}  // namespace vramtap::interpose
