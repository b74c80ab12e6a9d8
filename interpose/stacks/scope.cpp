#include "interpose/stacks/scope.h"

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {
namespace {

constinit thread_local const Scope* innermost = nullptr;

}  // namespace

const Scope* current_scope() { return innermost; }

Scope inner_scope() {
  return innermost == nullptr ? Scope{}
                              : Scope{.node_name = innermost->node_name,
                                      .caller = innermost->caller,
                                      .forward_chain = innermost->forward_chain};
}

void call_in_scope(Scope scope, void (*body)(void*), void* argument) {
  scope.outer = innermost;
  innermost = &scope;
  vramtap_call_in_scope(body, argument);
  innermost = &scope;  // unless a fibre has switched stacks in between, it is this already
  vramtap_scope_unwound();
}

// The frame that holds the scope is still there: the unwinder has not reached it yet.
void vramtap_scope_unwound() {
  if (const Scope* left = innermost) {
    innermost = left->outer;
    if (left->on_leave != nullptr) {
      left->on_leave();
    }
  }
}

}  // namespace vramtap::interpose
