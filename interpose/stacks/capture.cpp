#include "interpose/stacks/capture.h"

#include <algorithm>
#include <utility>

#include "interpose/pools/cxx_abi.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/stacks/code_generation.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/python.h"
#include "interpose/stacks/recent_stacks.h"
#include "interpose/stacks/scope.h"
#include "interpose/stacks/step_rules.h"

namespace vramtap::interpose {
namespace {

constinit PerProcess<Memo> ids;  // by the contents of their definitions

struct Shapes {
  Memo ids;
  std::atomic<uint32_t> last_id;
};
constinit PerProcess<Shapes> shapes;

// Its keys are made of addresses, and last for one code_generation. They are kept apart from `ids`,
// so that filling this table never makes a definition be published twice.
constinit PerProcess<Memo> by_addresses;
constinit PerProcess<RecentStacks> recent_stacks;

constinit thread_local uint64_t python_key_of_last_node = 0;
constinit thread_local uint32_t last_capture = 0;  // a stack or a chain, whose ids differ

// A signal handler that allocates must not wait for a lock that its own thread holds.
constinit thread_local bool capturing = false;

// Returns the id for `bytes`, and publishes their definition if they are new. The id is cached only
// after that, so no thread uses an id that the collector cannot know.
uint32_t intern(Recording& recording, ring::Definition type, ring::Bytes bytes) {
  Memo* memo = ids.get();
  if (memo == nullptr || bytes.empty()) {
    return 0;
  }
  const uint64_t key = Hash().add(static_cast<uint64_t>(type)).add(bytes).key();
  auto id = static_cast<uint32_t>(memo->find(key));
  if (id == 0) {
    id = recording.define(type, {bytes});
    if (id != 0) {
      memo->remember(key, id);
    }
  }
  return id;
}

[[gnu::cold, gnu::noinline]] uint32_t walk_python_chain(Recording& recording) {
  PythonFrames python;
  walk_python_stack(recording, python);
  // A code object whose definition was lost has no id yet.
  const bool is_whole =
      std::ranges::none_of(python.view(), [](uint64_t frame) { return ring::code_of(frame) == 0; });
  return is_whole ? intern(recording, ring::Definition::kPythonChain, std::as_bytes(python.view()))
                  : 0;
}

[[gnu::noinline]] uint32_t python_chain_for(Recording& recording, Memo& memo, uint64_t python_key) {
  auto id = static_cast<uint32_t>(python_key != 0 ? memo.find(python_key) : 0);
  if (id == 0) {
    id = walk_python_chain(recording);
    if (id != 0 && python_key != 0 && !settings().walks_always) {
      memo.remember(python_key, id);
    }
  }
  return id;
}

[[gnu::noinline]] uint32_t walk_native_chain(Recording& recording, const Registers& start,
                                             StopAt stop) {
  NativeFrames native;
  WalkInputs inputs(start);
  walk_native_stack(recording, start, stop, native, inputs);
  const uint32_t id =
      intern(recording, ring::Definition::kNativeChain, std::as_bytes(native.view()));
  if (id != 0 && !settings().walks_always) {
    inputs.remember(stop == StopAt::kOutermost, id);
  }
  return id;
}

// All of a stack but its native frames.
struct Outline {
  uint64_t python_key;
  const void* const* node_vtable;
  ring::StackParts parts;
  bool wants_native;

  [[nodiscard]] uint64_t key_with(uint64_t native) const {
    return Hash()
        .add(python_key, native << 2 | parts.records_graph << 1 | parts.in_python_gc)
        .add(reinterpret_cast<uintptr_t>(node_vtable),
             uint64_t{parts.forward_chain} << 32 | static_cast<uint32_t>(parts.caller))
        .add(code_generation.load(std::memory_order_relaxed))
        .key();
  }
};

// The id, and whether it may be remembered.
std::pair<uint32_t, bool> find_stack(Recording& recording, Memo& memo, Outline outline) {
  ring::StackParts& parts = outline.parts;
  const uint64_t key = outline.key_with(parts.native_chain);
  if (const uint64_t id = memo.find(key)) {
    return {id, true};
  }
  parts.python_chain = python_chain_for(recording, memo, outline.python_key);
  if (outline.node_vtable != nullptr) {
    parts.node_name = intern(recording, ring::Definition::kNodeName,
                             text_bytes(type_name_in(outline.node_vtable)));
  }
  const uint32_t id = intern(recording, ring::Definition::kStack, ring::bytes_of(parts));
  const bool is_whole = id != 0 && (parts.python_chain != 0 || outline.python_key == 0) &&
                        (parts.node_name != 0 || outline.node_vtable == nullptr) &&
                        !settings().walks_always;
  if (is_whole) {
    memo.remember(key, id);
  }
  return {id, is_whole};
}

[[gnu::noinline]] uint32_t capture_slowly(Recording& recording, Outline outline,
                                          const Registers& start, uint64_t key) {
  const KeepErrno keep;
  Memo* memo = by_addresses.get();
  RecentStacks* recent = recent_stacks.get();
  if (memo == nullptr || recent == nullptr) {
    return 0;
  }
  FoundWalk walk;
  if (outline.wants_native) {
    const StopAt stop = outline.python_key != 0 ? StopAt::kPythonInterpreter : StopAt::kOutermost;
    if (const uintptr_t top = top_of_stack_at(start.sp)) {
      walk = find_cached_walk(start, top, stop == StopAt::kOutermost);
    }
    outline.parts.native_chain =
        walk.number != 0 ? walk.chain_id : walk_native_chain(recording, start, stop);
  }
  const auto [id, is_whole] = find_stack(recording, *memo, outline);
  if (is_whole && (walk.number != 0 || !outline.wants_native)) {
    recent->remember(key, {id, walk.number});
  }
  return id;
}

[[gnu::noinline]] uint32_t find_forward_chain(Recording& recording, RecentStacks& recent,
                                              uint64_t python_key) {
  const KeepErrno keep;
  Memo* memo = by_addresses.get();
  const uint32_t chain = memo != nullptr ? python_chain_for(recording, *memo, python_key) : 0;
  if (chain != 0 && !settings().walks_always) {
    recent.remember(python_key, {chain, 0});
  }
  return chain;
}

enum class NativeFramesAre : uint8_t { kWanted, kLastResort };

// A stack that was seen before costs a hash of its Python frames, one lookup, and one check of its
// native frames.
[[gnu::hot, gnu::noinline, gnu::flatten]] StackId capture(Recording& recording,
                                                          NativeFramesAre native) {
  const Stacks wanted = settings().stacks;
  if (capturing || wanted == Stacks::kNone) {
    return StackId::kNone;
  }
  capturing = true;
  const AutogradNode& node = current_scope().node;
  Outline outline{.python_key = key_for_python_stack(),
                  .node_vtable = node.vtable,
                  .parts = {.caller = node.caller, .forward_chain = node.forward_chain}};
  python_key_of_last_node = outline.python_key == python_key_of_last_node ? outline.python_key : 0;
  outline.parts.records_graph = python_key_of_last_node != 0 ? 1 : 0;
  outline.parts.in_python_gc = outline.python_key != 0 && python_gc_is_running() ? 1 : 0;
  outline.wants_native = wanted == Stacks::kAll && (native == NativeFramesAre::kWanted ||
                                                    (outline.python_key == 0 && !node.vtable));
  Registers start;
  vramtap_caller_registers(&start);
  const uint64_t key = outline.key_with(outline.wants_native ? start.sp : 0);
  const uintptr_t top = outline.wants_native ? top_of_stack_at(start.sp) : 0;
  const auto matches = [&](uint32_t walk) {
    return walk == 0 || (top != 0 && matches_cached_walk(walk, start, top));
  };
  RecentStacks* recent = recent_stacks.peek();
  uint32_t id = recent != nullptr ? recent->find(key, matches) : 0;
  id = id != 0 ? id : capture_slowly(recording, outline, start, key);
  capturing = false;
  last_capture = id;
  return StackId{id};
}

[[gnu::cold, gnu::noinline]] ShapeId define_shape(Recording& recording, const Tensor& tensor,
                                                  uint64_t key) {
  const KeepErrno keep;
  Shapes* known = shapes.get();
  if (known == nullptr) {
    return {};
  }
  constexpr auto kLast = ShapeId::kLast;
  const uint32_t id = known->last_id < kLast ? ++known->last_id : kLast + 1;
  const ring::ShapeHead head{static_cast<uint32_t>(tensor.sizes.size()), tensor.dtype->bytes};
  if (id > kLast || !recording.define_as(ring::Definition::kShape, id,
                                         {ring::bytes_of(head), std::as_bytes(tensor.sizes),
                                          text_bytes(tensor.dtype->name)})) {
    return {};
  }
  known->ids.remember(key, id);
  return ShapeId{id};
}

}  // namespace

void prepare_stacks() {
  find_python();
  load_libunwind();
}

uint32_t capture_forward_chain(Recording& recording) {
  RecentStacks* recent = recent_stacks.get();
  if (recent == nullptr || capturing || settings().stacks == Stacks::kNone) {
    return 0;
  }
  capturing = true;
  const uint64_t key = python_key_of_last_node = key_for_python_stack();
  uint32_t chain = key != 0 ? recent->find(key) : 0;
  if (key != 0 && chain == 0) {
    chain = find_forward_chain(recording, *recent, key);
  }
  capturing = false;
  return last_capture = chain;
}

uint32_t capture_nn_module(Recording& recording) {
  if (!settings().finds_retainers || std::exchange(capturing, true)) {
    return 0;
  }
  const uint32_t called = id_for_called_module(recording);
  capturing = false;
  return called != 0 ? called : current_scope().node.nn_module;
}

ShapeId capture_shape(Recording& recording) {
  const Tensor& tensor = current_scope().tensor;
  if (tensor.dtype == nullptr || tensor.sizes.size() > ring::kMaxDimensions) {
    return {};
  }
  Hash hash;
  hash.add(reinterpret_cast<uintptr_t>(tensor.dtype), tensor.sizes.size());
  for (const int64_t size : tensor.sizes) {
    hash.add(size);
  }
  const Shapes* known = shapes.peek();
  const uint64_t id = known != nullptr ? known->ids.find(hash.key()) : 0;
  return id != 0 ? ShapeId(static_cast<uint32_t>(id)) : define_shape(recording, tensor, hash.key());
}

uint32_t capture_mark_name(Recording& recording, std::string_view name) {
  if (std::exchange(capturing, true)) {
    return 0;
  }
  const uint32_t id = intern(recording, ring::Definition::kMarkName, text_bytes(name));
  capturing = false;
  return id;
}

StackId capture_stack(Recording& recording) { return capture(recording, NativeFramesAre::kWanted); }

[[gnu::hot, gnu::noinline, gnu::flatten]] StackId predict_stack(Recording& recording) {
  RecentStacks* recent = recent_stacks.peek();
  const AutogradNode& node = current_scope().node;
  const uint64_t frame = recent != nullptr ? key_for_python_frame() : 0;
  if (recent == nullptr || capturing || (frame == 0 && node.vtable == nullptr)) {
    return capture_stack(recording);
  }
  const Outline outline{.python_key = frame,
                        .node_vtable = node.vtable,
                        .parts = {.caller = node.caller,
                                  .forward_chain = node.forward_chain,
                                  .in_python_gc = frame != 0 && python_gc_is_running()}};
  const uint64_t key =
      Hash().add(outline.key_with(reinterpret_cast<uintptr_t>(&outline)), last_capture).key();
  uint32_t id = recent->find(key);
  if (id == 0) {
    id = static_cast<uint32_t>(capture_stack(recording));
    if (id != 0 && !settings().walks_always) {
      recent->remember(key, {id, 0});
    }
  }
  last_capture = id;
  return StackId{id};
}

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
