#include "interpose/stacks/scope.h"

#include <algorithm>

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {
namespace {

// Scopes are copied here and not pointed to on the stack. A greenlet that switches inside a scope
// overwrites the stack; with copies, that may give a wrong label but never a fault.
constexpr size_t kMostScopes = 8;
constinit thread_local Scope scopes[kMostScopes] = {};
constinit thread_local size_t depth = 0;

}  // namespace

const Scope* current_scope() {
  return depth != 0 && depth <= kMostScopes ? &scopes[depth - 1] : nullptr;
}

Scope inner_scope() {
  const Scope* outer = depth != 0 ? &scopes[std::min(depth, kMostScopes) - 1] : nullptr;
  return outer == nullptr ? Scope{}
                          : Scope{.node_name = outer->node_name,
                                  .caller = outer->caller,
                                  .forward_chain = outer->forward_chain,
                                  .nn_module = outer->nn_module};
}

void call_in_scope(const Scope& scope, void (*body)(void*), void* argument) {
  if (depth < kMostScopes) {
    scopes[depth] = scope;
  }
  ++depth;
  vramtap_call_in_scope(body, argument);
  vramtap_scope_unwound();
}

void vramtap_scope_unwound() {
  const Scope* left = current_scope();
  depth -= depth != 0 ? 1 : 0;
  if (left != nullptr && left->on_leave != nullptr) {
    left->on_leave();
  }
}

}  // namespace vramtap::interpose
