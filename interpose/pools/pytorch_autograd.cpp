// Backward runs on the engine's own threads, which have no Python frames. Two methods of the engine
// are wrapped so that an allocation there shows its node and the stack that called backward().
// libtorch calls both through its PLT. Both may throw, so nothing here has a destructor across
// them.
#include <atomic>

#include "interpose/loader/exports.h"
#include "interpose/pools/cxx_abi.h"
#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/stacks/capture.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/scope.h"

// Engine::evaluate_function, from 2.0 to 2.16.
#define EVALUATE                                                                                  \
  "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_" \
  "11InputBufferERKS2_INS0_10ReadyQueueEE"
// Engine::execute_with_graph_task. Its root node is a shared_ptr up to 2.12, then an intrusive_ptr.
#define EXECUTE_SHARED                                                                           \
  "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEES2_INS0_" \
  "4NodeEEONS0_11InputBufferE"
#define EXECUTE_INTRUSIVE                                                                        \
  "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEEN3c1013i" \
  "ntrusive_ptrINS0_4NodeENS7_6detail34intrusive_target_default_null_typeIS9_EEEEONS0_"          \
  "11InputBufferE"

namespace vramtap::interpose {

// Every argument is passed as a pointer. `task` points to a shared_ptr, which starts with its own.
using Evaluate = void(void* engine, void* const* task, void* node, void* inputs, void* queue);
using Execute = void*(void* result, void* engine, void* const* task, void* root, void* inputs);

[[gnu::visibility("default")]] Evaluate evaluate_function asm(EVALUATE);
[[gnu::visibility("default")]] Execute execute_shared asm(EXECUTE_SHARED);
[[gnu::visibility("default")]] Execute execute_intrusive asm(EXECUTE_INTRUSIVE);

namespace {

constinit Original original_evaluate(EVALUATE);
constinit Original original_shared(EXECUTE_SHARED);
constinit Original original_intrusive(EXECUTE_INTRUSIVE);

// From a graph task to (thread << 32 | stack) of its caller. A later task at the same address
// replaces the entry before any of its nodes runs.
constinit PerProcess<Memo> callers;

uint64_t key_for_task(void* const* task) {
  return key_for_word(reinterpret_cast<uintptr_t>(*task));
}

void remember_caller(void* const* task) {
  const KeepErrno keep;
  Recording* recording = Recording::current();
  Memo* memo = recording != nullptr ? callers.get() : nullptr;
  if (memo != nullptr && *task != nullptr) {
    const auto stack = static_cast<uint32_t>(capture_stack(*recording));
    memo->remember(key_for_task(task), (uint64_t{recording->thread_id()} << 32) | stack);
  }
}

StackId caller_of(const Recording& recording, void* const* task) {
  const Memo* memo = callers.peek();
  const uint64_t entry = memo != nullptr && *task != nullptr ? memo->find(key_for_task(task)) : 0;
  if (entry >> 32 != recording.thread_id()) {
    return static_cast<StackId>(entry & UINT32_MAX);
  }
  // This thread's own frames show the call. If that was itself in backward, as with checkpointing,
  // the outer caller is still the one to name.
  const Scope* outer = current_scope();
  return outer != nullptr ? outer->caller : StackId::kNone;
}

}  // namespace

void evaluate_function(void* engine, void* const* task, void* node, void* inputs, void* queue) {
  const auto run = [&] { original_evaluate.get<Evaluate>()(engine, task, node, inputs, queue); };
  const Recording* recording = Recording::current();
  if (recording == nullptr || node == nullptr) {
    run();
    return;
  }
  // Not Node::name(): for a function written in Python it takes the GIL.
  call_in_scope({.node_name = type_name_of(node), .caller = caller_of(*recording, task)}, run);
}

void* execute_shared(void* result, void* engine, void* const* task, void* root, void* inputs) {
  remember_caller(task);
  return original_shared.get<Execute>()(result, engine, task, root, inputs);
}

void* execute_intrusive(void* result, void* engine, void* const* task, void* root, void* inputs) {
  remember_caller(task);
  return original_intrusive.get<Execute>()(result, engine, task, root, inputs);
}

}  // namespace vramtap::interpose
