// The cycle collector does not traverse a running frame, so its locals are read here. A thread may
// have died without telling Python, and a frame that is ending may still list what it has dropped,
// so nothing is trusted.
#include "interpose/census/python_names.h"
#include "interpose/census/walk.h"

namespace vramtap::interpose {
namespace {

constexpr size_t kMostThreads = 10'000;
constexpr size_t kDeepestStack = 10'000;

template <class Visit>
void for_each_thread(SafeMemory& memory, Visit visit) {
  constexpr int kNextThread = 1;
  uintptr_t thread = address_of(object_api.first_thread(object_api.main_interpreter()));
  for (size_t count = 0; thread != 0 && count < kMostThreads; ++count) {
    visit(thread);
    thread = memory.word(thread, kNextThread);
  }
}

template <class Visit>
void for_each_frame(SafeMemory& memory, Visit visit) {
  const PythonLayout& layout = *python.layout;
  for_each_thread(memory, [&](uintptr_t thread) {
    uintptr_t frame = memory.word(thread + layout.state_frame);
    frame = layout.cframe_frame != kAbsent ? memory.word(frame + layout.cframe_frame) : frame;
    for (size_t depth = 0; frame != 0 && depth < kDeepestStack; ++depth) {
      const bool is_internal = layout.frame_owner != kAbsent &&
                               memory.byte(frame + layout.frame_owner) >= kFirstInternalFrameOwner;
      if (const ObjectPointer code = is_internal ? nullptr : code_of_frame(memory, frame)) {
        visit(frame, is_users_file(read<ObjectPointer>(code, layout.code_file)));
      }
      frame = memory.word(frame + layout.frame_previous);
    }
  });
}

}  // namespace

void add_thread_roots(HeapWalk& walk) {
  ObjectGraph& graph = walk.graph;
  SafeMemory& memory = walk.memory;
  // All roots come first, so that none is met as a plain object. A script that a profiler or a
  // debugger runs has variables that belong to no module.
  for_each_frame(memory, [&](uintptr_t frame, bool is_users) {
    const uintptr_t variables = memory.word(frame + object_layout().frame_globals);
    if (is_users && graph.find(variables) == 0 && is_tracked_object_at(memory, variables) &&
        (type_fields_of(object_at(variables)).flags & TypeFields::kIsDict) != 0) {
      graph.add({variables, 0, NodeKind::kGlobals, References::kTraversed, true, true});
    }
  });
  const uint32_t first = graph.size();
  for_each_frame(memory, [&](uintptr_t frame, bool is_users) {
    graph.add({frame, 0, NodeKind::kRunningFrame, References::kNone, false, is_users},
              python.layout->minor < 11);
  });
  const uint32_t exceptions = graph.add({.kind = NodeKind::kHandledExceptions}, false);
  for (uint32_t node = first; node < exceptions; ++node) {
    for_each_local(memory, graph[node].address, [&](const NamedReference& local) {
      walk.link_if_python(node, local.target, EdgeKind::kUnnamed);
    });
  }
  for_each_thread(memory, [&](uintptr_t thread) {
    const PythonObjectLayout& layout = object_layout();
    uintptr_t entry = memory.word(thread + layout.state_exceptions);
    for (size_t depth = 0; entry != 0 && depth < kDeepestStack; ++depth) {
      walk.link_if_python(exceptions, memory.word(entry + layout.exception_value),
                          EdgeKind::kContents);
      entry = memory.word(entry + layout.exception_previous);
    }
  });
}

}  // namespace vramtap::interpose
