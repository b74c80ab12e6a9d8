#include "interpose/stacks/capture.h"

#include <algorithm>
#include <utility>

#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/python.h"
#include "interpose/stacks/scope.h"
#include "interpose/stacks/step_rules.h"

namespace vramtap::interpose {
namespace {

constinit PerProcess<Memo> ids;

struct Shapes {
  Memo ids;
  std::atomic<uint32_t> last_id;
};
constinit PerProcess<Shapes> shapes;

struct PrefetchTable {
  PrefetchHints by_stack[4096];

  PrefetchHints& after(uint32_t stack) { return by_stack[stack % std::size(by_stack)]; }
};
constinit PerProcess<PrefetchTable> prefetch_table;
constinit thread_local uint32_t last_stack = 0;

void note_hint(HintKind kind, const void* address) {
  if (PrefetchTable* all = prefetch_table.peek()) {
    all->after(last_stack).note(kind, address);
  }
}

constinit thread_local uint64_t python_key_of_last_node = 0;

// A signal handler that allocates must not wait for a lock that its own thread holds.
constinit thread_local bool capturing = false;

// Returns the id for `bytes`, and publishes their definition if they are new. The id is cached only
// after that, so no thread uses an id that the collector cannot know.
uint32_t intern(Recording& recording, Memo& memo, ring::Definition type, ring::Bytes bytes) {
  if (bytes.empty()) {
    return 0;
  }
  const uint64_t key = Hash().add(static_cast<uint64_t>(type)).add(bytes).key();
  auto id = static_cast<uint32_t>(memo.find(key));
  if (id == 0) {
    id = recording.define(type, {bytes});
    if (id != 0) {
      memo.remember(key, id);
    }
  }
  return id;
}

[[gnu::noinline]] uint32_t walk_python_chain(Recording& recording, Memo& memo) {
  PythonFrames python;
  walk_python_stack(recording, python);
  // A code object whose definition was lost has no id yet.
  const bool is_whole =
      std::ranges::none_of(python.view(), [](uint64_t frame) { return ring::code_of(frame) == 0; });
  return is_whole
             ? intern(recording, memo, ring::Definition::kPythonChain, std::as_bytes(python.view()))
             : 0;
}

uint32_t python_chain_for(Recording& recording, Memo& memo, uint64_t python_key) {
  auto id = static_cast<uint32_t>(
      python_key != 0 && !settings().walks_always ? memo.find(python_key) : 0);
  if (id == 0) {
    id = walk_python_chain(recording, memo);
    if (id != 0 && python_key != 0) {
      memo.remember(python_key, id);
    }
  }
  return id;
}

[[gnu::noinline]] uint32_t walk_native_chain(Recording& recording, Memo& memo,
                                             const Registers& start, StopAt stop) {
  NativeFrames native;
  WalkInputs inputs(start);
  walk_native_stack(recording, start, stop, native, inputs);
  const uint32_t id =
      intern(recording, memo, ring::Definition::kNativeChain, std::as_bytes(native.view()));
  if (id != 0 && !settings().walks_always) {
    inputs.remember(stop == StopAt::kOutermost, id);
  }
  return id;
}

[[gnu::noinline]] uint32_t define_stack(Recording& recording, Memo& memo, ring::StackParts parts,
                                        uint64_t python_key, const char* node_name, uint64_t key) {
  parts.python_chain = python_chain_for(recording, memo, python_key);
  if (node_name != nullptr) {
    parts.node_name = intern(recording, memo, ring::Definition::kNodeName, text_bytes(node_name));
  }
  const uint32_t id = intern(recording, memo, ring::Definition::kStack, ring::bytes_of(parts));
  const bool is_whole = id != 0 && (parts.python_chain != 0 || python_key == 0) &&
                        (parts.node_name != 0 || node_name == nullptr);
  if (is_whole && !settings().walks_always) {
    memo.remember(key, id);
  }
  return id;
}

enum class NativeFramesAre : uint8_t { kWanted, kLastResort };

// A stack that was seen before costs one check against the walk cache and one lookup in the memo.
[[gnu::always_inline]] inline StackId capture(Recording& recording, NativeFramesAre native) {
  const Stacks wanted = settings().stacks;
  Memo* memo = ids.get();
  PrefetchTable* table = prefetch_table.get();
  if (memo == nullptr || table == nullptr || capturing || wanted == Stacks::kNone) {
    return StackId::kNone;
  }
  capturing = true;
  PrefetchHints& hints = table->after(last_stack);
  const uint64_t python_key = key_for_python_stack();
  ring::StackParts parts{};
  const Scope* scope = current_scope();
  const char* node_name = scope != nullptr ? scope->node_name : nullptr;
  if (wanted == Stacks::kAll &&
      (native == NativeFramesAre::kWanted || (python_key == 0 && node_name == nullptr))) {
    const StopAt stop = python_key != 0 ? StopAt::kPythonInterpreter : StopAt::kOutermost;
    Registers start;
    vramtap_caller_registers(&start);
    parts.native_chain = find_cached_native_chain(start, stop, hints);
    if (parts.native_chain == 0) {
      parts.native_chain = walk_native_chain(recording, *memo, start, stop);
    }
  }
  if (node_name != nullptr) {
    parts.caller = scope->caller;
    parts.forward_chain = scope->forward_chain;
  }
  if (python_key != python_key_of_last_node) {
    python_key_of_last_node = 0;
  }
  parts.records_graph = python_key_of_last_node != 0 ? 1 : 0;
  parts.in_python_gc = python_key != 0 && python_gc_is_running() ? 1 : 0;
  const uint64_t key =
      Hash()
          .add(python_key,
               uint64_t{parts.native_chain} << 2 | parts.records_graph << 1 | parts.in_python_gc)
          .add(reinterpret_cast<uintptr_t>(node_name),
               uint64_t{parts.forward_chain} << 32 | static_cast<uint32_t>(parts.caller))
          .key();
  auto id = static_cast<uint32_t>(memo->find(key));
  id = id != 0 ? id : define_stack(recording, *memo, parts, python_key, node_name, key);
  capturing = false;
  hints.note(HintKind::kStack, memo->address_of(key));
  hints.prefetch_next(table->after(last_stack = id));
  return StackId{id};
}

}  // namespace

void prepare_stacks() {
  find_python();
  load_libunwind();
}

uint32_t capture_forward_chain(Recording& recording) {
  Memo* memo = ids.get();
  if (memo == nullptr || capturing || settings().stacks == Stacks::kNone) {
    return 0;
  }
  capturing = true;
  python_key_of_last_node = key_for_python_stack();
  note_hint(HintKind::kForwardChain, memo->address_of(python_key_of_last_node));
  const uint32_t chain = python_key_of_last_node != 0
                             ? python_chain_for(recording, *memo, python_key_of_last_node)
                             : 0;
  capturing = false;
  return chain;
}

uint32_t capture_nn_module(Recording& recording) {
  if (!settings().finds_retainers || std::exchange(capturing, true)) {
    return 0;
  }
  const uint32_t called = id_for_called_module(recording);
  capturing = false;
  const Scope* scope = current_scope();
  return called == 0 && scope != nullptr ? scope->nn_module : called;
}

ShapeId capture_shape(Recording& recording) {
  const Scope* scope = current_scope();
  if (scope == nullptr || !scope->tensor) {
    return {};
  }
  const Tensor& tensor = *scope->tensor;
  Shapes* known = shapes.get();
  if (known == nullptr || tensor.sizes.size() > ring::kMaxDimensions) {
    return {};
  }
  const ring::Bytes sizes = std::as_bytes(tensor.sizes);
  const uint64_t key =
      Hash().add(reinterpret_cast<uintptr_t>(tensor.dtype.data())).add(sizes).key();
  note_hint(HintKind::kShape, known->ids.address_of(key));
  if (const uint64_t id = known->ids.find(key)) {
    return ShapeId(static_cast<uint32_t>(id));
  }
  constexpr auto kLast = ShapeId::kLast;
  const uint32_t id = known->last_id < kLast ? ++known->last_id : kLast + 1;
  const ring::ShapeHead head{static_cast<uint32_t>(tensor.sizes.size()), tensor.item_bytes};
  if (id > kLast || !recording.define_as(ring::Definition::kShape, id,
                                         {ring::bytes_of(head), sizes, text_bytes(tensor.dtype)})) {
    return {};
  }
  known->ids.remember(key, id);
  return ShapeId{id};
}

uint32_t capture_mark_name(Recording& recording, std::string_view name) {
  Memo* memo = ids.get();
  if (memo == nullptr || std::exchange(capturing, true)) {
    return 0;
  }
  const uint32_t id = intern(recording, *memo, ring::Definition::kMarkName, text_bytes(name));
  capturing = false;
  return id;
}

StackId capture_stack(Recording& recording) { return capture(recording, NativeFramesAre::kWanted); }

StackId capture_line(Recording& recording) {
  return capture(recording, NativeFramesAre::kLastResort);
}

void capture_callers(Recording& recording, NativeFrames& callers) {
  if (!std::exchange(capturing, true)) {
    Registers start;
    vramtap_caller_registers(&start);
    WalkInputs unused(start);
    walk_native_stack(recording, start, StopAt::kPythonInterpreter, callers, unused);
    capturing = false;
  }
}

}  // namespace vramtap::interpose
