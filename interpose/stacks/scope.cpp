#include "interpose/stacks/scope.h"

#include "interpose/process/x86_64.h"

namespace vramtap::interpose {
namespace {

constinit thread_local const Scope* innermost = nullptr;

}  // namespace

const Scope* current_scope() { return innermost; }

void call_in_scope(Scope scope, void (*body)(void*), void* argument) {
  scope.outer = innermost;
  innermost = &scope;
  vramtap_call_in_scope(body, argument);
  innermost = scope.outer;
}

// The frame that holds the scope is still there: the unwinder has not reached it yet.
void vramtap_scope_unwound() {
  if (innermost != nullptr) {
    innermost = innermost->outer;
  }
}

}  // namespace vramtap::interpose
