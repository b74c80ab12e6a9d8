// What a framework is doing on this thread, where the stack frames do not show it.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "proto/ring/event.h"

namespace vramtap::interpose {

struct Tensor {
  std::span<const int64_t> sizes;
  std::string_view dtype;  // in static storage
  uint32_t item_bytes;
};

struct GuestPool;

struct Scope {
  const char* node_name = nullptr;     // the autograd node's mangled type name, in static storage
  StackId caller = StackId::kNone;     // the stack, on another thread, that called backward()
  uint32_t forward_chain = 0;          // the Python frames that made the node
  uint32_t nn_module = 0;              // the torch.nn.Module that did
  std::optional<Tensor> tensor;        // what the next allocation is for
  void (*on_leave)() = nullptr;        // called however the scope is left
  const GuestPool* serving = nullptr;  // see serve_request()
  const void* allocator = nullptr;
};

// Null outside any scope.
const Scope* current_scope();

// A new scope, inside the same autograd node as the current one.
Scope inner_scope();

void call_in_scope(const Scope& scope, void (*body)(void*), void* argument);

// Runs body(), which may throw, with `scope` current.
template <class Body>
void call_in_scope(const Scope& scope, Body body) {
  call_in_scope(scope, [](void* callable) { (*static_cast<Body*>(callable))(); }, &body);
}

}  // namespace vramtap::interpose
