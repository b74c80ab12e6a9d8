// Backward runs on the engine's own threads, which have no Python frames. Three functions are
// wrapped so that an allocation there shows its node, the forward line that made the node, and the
// stack that called backward(). libtorch calls all three through its PLT. The engine's two may
// throw, so no object with a destructor may be alive while they run.
#include <atomic>

#include "interpose/census/census.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/cxx_abi.h"
#include "interpose/pools/pytorch.h"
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

// at::sequence_number::get_and_increment, which each new node calls. From 2.0 to 2.16.
#define NEXT_NUMBER "_ZN2at15sequence_number17get_and_incrementEv"

namespace vramtap::interpose {

// Every argument is passed as a pointer. `task` points to a shared_ptr, whose first word is the
// address of the task.
using Evaluate = void(void* engine, void* const* task, void* node, void* inputs, void* queue);
using Execute = void*(void* result, void* engine, void* const* task, void* root, void* inputs);

[[gnu::visibility("default")]] Evaluate evaluate_function asm(EVALUATE);
[[gnu::visibility("default")]] Execute execute_shared asm(EXECUTE_SHARED);
[[gnu::visibility("default")]] Execute execute_intrusive asm(EXECUTE_INTRUSIVE);
[[gnu::visibility("default")]] uint64_t next_node_number() asm(NEXT_NUMBER);

namespace {

constinit Original original_evaluate(EVALUATE);
constinit Original original_shared(EXECUTE_SHARED);
constinit Original original_intrusive(EXECUTE_INTRUSIVE);
constinit Original original_next_number(NEXT_NUMBER);
constinit Original get_torch_thread("_ZN2at14RecordFunction15currentThreadIdEv");

constinit thread_local uint64_t torch_thread = 0;  // its answer, which starts at 1

// The offset of a Node's sequence number, in words; its thread id is three words later. The offset
// depends on Node's base class, as does the mangled name of execute_with_graph_task.
constexpr size_t kNumberInSharedNode = 3;
constexpr size_t kNumberInIntrusiveNode = 2;
constinit std::atomic<size_t> number_in_node = 0;

struct NodeOrigin {
  uint32_t chain = 0;  // of Python frames
  uint32_t nn_module = 0;
};

// Where the latest nodes were made. The upper half of each word is a hash of the thread and the
// node's number.
class NodeOrigins {
 public:
  void remember(uint64_t thread, uint64_t number, NodeOrigin origin) {
    const uint64_t mark = check(thread, number);
    Entry& own = entry(thread, number);
    own.chain.store(mark | origin.chain, std::memory_order_relaxed);
    own.nn_module.store(mark | origin.nn_module, std::memory_order_relaxed);
    __builtin_prefetch(&entry(thread, number + 8), 1);
  }
  NodeOrigin find(uint64_t thread, uint64_t number) {
    const auto checked = [mark = check(thread, number)](const std::atomic<uint64_t>& word) {
      const uint64_t found = word.load(std::memory_order_relaxed);
      return found >> 32 == mark >> 32 ? static_cast<uint32_t>(found) : 0;
    };
    __builtin_prefetch(&entry(thread, number - 8));  // backward runs them in reverse
    return {checked(entry(thread, number).chain), checked(entry(thread, number).nn_module)};
  }

 private:
  static constexpr size_t kEntries = size_t{1} << 17;
  struct Entry {
    std::atomic<uint64_t> chain;
    std::atomic<uint64_t> nn_module;
  };

  static uint64_t check(uint64_t thread, uint64_t number) {
    return Hash().add(number, thread).key() >> 32 << 32;
  }
  Entry& entry(uint64_t thread, uint64_t number) {
    return entries_[(number + key_for_word(thread)) % kEntries];
  }

  Entry entries_[kEntries];
};
constinit PerProcess<NodeOrigins> node_origins;

NodeOrigin origin_of(const void* node) {
  const auto* words = static_cast<const uint64_t*>(node);
  const size_t at = number_in_node.load(std::memory_order_relaxed);
  NodeOrigins* origins = node_origins.peek();
  return origins != nullptr && at != 0 ? origins->find(words[at + 3], words[at]) : NodeOrigin{};
}

// From a graph task to (thread << 32 | stack) of its caller. A later task at the same address
// replaces the entry before any of its nodes runs.
constinit PerProcess<Memo> callers;

uint64_t key_for_task(void* const* task) {
  return key_for_word(reinterpret_cast<uintptr_t>(*task));
}

StackId remember_caller(Recording& recording, void* const* task) {
  const KeepErrno keep;
  const StackId stack = capture_stack(recording);
  if (Memo* memo = callers.get(); memo != nullptr && *task != nullptr) {
    memo->remember(key_for_task(task),
                   (uint64_t{recording.thread_id()} << 32) | static_cast<uint32_t>(stack));
  }
  return stack;
}

void publish_pass(Kind kind, StackId stack) {
  if (Recording* recording = Recording::current()) {
    const KeepErrno keep;
    recording->push({.stack = stack, .kind = kind});
  }
}

// The wrapped function returns only when the whole backward pass is done.
void* execute(Original& original, void* result, void* engine, void* const* task, void* root,
              void* inputs) {
  const auto run = [&] { result = original.get<Execute>()(result, engine, task, root, inputs); };
  Scope scope = inner_scope();
  if (Recording* recording = Recording::current()) {
    const StackId stack = remember_caller(*recording, task);
    if (scope.node.vtable == nullptr) {
      take_census_if_early(BackwardEdge::kBegin);
      publish_pass(Kind::kBackwardBegin, stack);
      scope.on_leave = [] {
        publish_pass(Kind::kBackwardEnd, StackId::kNone);
        take_census_if_early(BackwardEdge::kEnd);
      };
    }
  }
  call_in_scope(scope, run);
  return result;
}

StackId caller_of(const Recording& recording, void* const* task) {
  const Memo* memo = callers.peek();
  const uint64_t entry = memo != nullptr && *task != nullptr ? memo->find(key_for_task(task)) : 0;
  if (entry >> 32 != recording.thread_id()) {
    return static_cast<StackId>(entry & UINT32_MAX);
  }
  // This thread called backward() itself, so its own frames show the call. If that call was inside
  // another backward pass, as with checkpointing, the outer caller is still the one to name.
  return current_scope().node.caller;
}

}  // namespace

void find_autograd_functions() {
  find_all({&original_evaluate, &original_shared, &original_intrusive, &original_next_number,
            &get_torch_thread});
}

[[gnu::hot, gnu::flatten]] void evaluate_function(void* engine, void* const* task, void* node,
                                                  void* inputs, void* queue) {
  const auto run = [&] { original_evaluate.get<Evaluate>()(engine, task, node, inputs, queue); };
  const Recording* recording = Recording::current();
  if (recording == nullptr || node == nullptr) {
    run();
    return;
  }
  // Not Node::name(): for a function written in Python it takes the GIL.
  const NodeOrigin origin = origin_of(node);
  call_in_scope(
      {.node = {vtable_of(node), caller_of(*recording, task), origin.chain, origin.nn_module}},
      run);
}

void* execute_shared(void* result, void* engine, void* const* task, void* root, void* inputs) {
  number_in_node.store(kNumberInSharedNode, std::memory_order_relaxed);
  return execute(original_shared, result, engine, task, root, inputs);
}

void* execute_intrusive(void* result, void* engine, void* const* task, void* root, void* inputs) {
  number_in_node.store(kNumberInIntrusiveNode, std::memory_order_relaxed);
  return execute(original_intrusive, result, engine, task, root, inputs);
}

[[gnu::hot, gnu::flatten]] uint64_t next_node_number() {
  const uint64_t number = original_next_number.get<uint64_t()>()();
  Recording* recording = Recording::current();
  NodeOrigins* origins = recording != nullptr ? node_origins.get() : nullptr;
  if (origins == nullptr) {
    return number;
  }
  if (auto* ask = torch_thread == 0 ? get_torch_thread.get<uint64_t()>() : nullptr) {
    torch_thread = ask();
  }
  if (torch_thread != 0) {
    origins->remember(torch_thread, number,
                      {capture_forward_chain(*recording), capture_nn_module(*recording)});
  }
  return number;
}

}  // namespace vramtap::interpose
