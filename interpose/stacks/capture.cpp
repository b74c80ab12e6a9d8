#include "interpose/stacks/capture.h"

#include <algorithm>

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

constinit thread_local uint32_t chain_of_last_node = 0;

// A signal handler that allocates must not wait for a lock that its own thread holds.
constinit thread_local bool capturing = false;

// Remembered only once published, so that no thread uses an id that the collector cannot know.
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

StackId capture(Recording& recording, NativeFrames& native, bool always_walk) {
  Memo* memo = ids.get();
  if (memo == nullptr || capturing) {
    return StackId::kNone;
  }
  capturing = true;
  const Stacks wanted = settings().stacks;
  PythonFrames python;
  if (wanted != Stacks::kNone) {
    walk_python_stack(recording, python);
  }
  if (wanted == Stacks::kAll || always_walk) {
    const bool python_tells_the_rest = python.count != 0 || wanted != Stacks::kAll;
    walk_native_stack(
        recording, python_tells_the_rest ? StopAt::kPythonInterpreter : StopAt::kOutermost, native);
  }

  const auto id_of = [&](ring::Definition type, ring::Bytes bytes) {
    return intern(recording, *memo, type, bytes);
  };
  ring::StackParts parts{};
  if (wanted == Stacks::kAll) {
    parts.native_chain = id_of(ring::Definition::kNativeChain, std::as_bytes(native.view()));
  }
  parts.python_chain = id_of(ring::Definition::kPythonChain, std::as_bytes(python.view()));
  if (const Scope* scope = current_scope(); scope != nullptr && scope->node_name != nullptr) {
    parts.node_name = id_of(ring::Definition::kNodeName, text_bytes(scope->node_name));
    parts.caller = scope->caller;
    parts.forward_chain = scope->forward_chain;
  }
  if (parts.python_chain != chain_of_last_node) {
    chain_of_last_node = 0;
  }
  parts.records_graph = chain_of_last_node != 0 ? 1 : 0;
  parts.in_collector = python.count != 0 && python_is_collecting() ? 1 : 0;
  const uint32_t id =
      wanted != Stacks::kNone ? id_of(ring::Definition::kStack, ring::bytes_of(parts)) : 0;
  capturing = false;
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
  PythonFrames python;
  walk_python_stack(recording, python);
  chain_of_last_node =
      intern(recording, *memo, ring::Definition::kPythonChain, std::as_bytes(python.view()));
  capturing = false;
  return chain_of_last_node;
}

ShapeId capture_shape(Recording& recording) {
  const Scope* scope = current_scope();
  Shapes* known = scope != nullptr && scope->tensor ? shapes.get() : nullptr;
  if (known == nullptr || scope->tensor->sizes.size() > ring::kMaxDimensions) {
    return {};
  }
  const Tensor& tensor = *scope->tensor;
  const ring::Bytes sizes = std::as_bytes(tensor.sizes);
  const uint64_t key =
      Hash().add(reinterpret_cast<uintptr_t>(tensor.dtype.data())).add(sizes).key();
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

StackId capture_stack(Recording& recording) {
  NativeFrames native;
  return capture(recording, native, false);
}

StackId capture_stack_and_callers(Recording& recording, NativeFrames& callers) {
  return capture(recording, callers, true);
}

}  // namespace vramtap::interpose
