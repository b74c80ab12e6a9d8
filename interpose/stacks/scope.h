// What a framework is doing on this thread that no frame shows.
#pragma once

#include "proto/ring/event.h"

namespace vramtap::interpose {

struct Scope {
  const char* node_name = nullptr;  // the autograd node's mangled type name, in static storage
  StackId caller = StackId::kNone;  // the stack, on another thread, that called backward()
  const Scope* outer = nullptr;
};

// Null outside any scope.
const Scope* current_scope();

void call_in_scope(Scope scope, void (*body)(void*), void* argument);

// Runs body(), which may throw, with `scope` current.
template <class Body>
void call_in_scope(const Scope& scope, Body body) {
  call_in_scope(scope, [](void* callable) { (*static_cast<Body*>(callable))(); }, &body);
}

}  // namespace vramtap::interpose
