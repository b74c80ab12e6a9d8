#include "interpose/census/walk.h"

#include <ctime>
#include <utility>

#include "interpose/stacks/python_gc.h"

namespace vramtap::interpose {
namespace {

// Of the thread's own time, so that a busy machine gets the same answer. What is left of a second
// is for putting the result together.
constexpr uint64_t kLongestWalkNs = 700 * ring::kMillisecond;
constexpr uint64_t kLongestShortWalkNs = 100 * ring::kMillisecond;
constexpr uint64_t kLongestWalkByClockNs = 3000 * ring::kMillisecond;

// A container with more is probably a data set. The rest of it is left until last.
constexpr size_t kManyChildren = 20'000;

uint64_t thread_time_ns() {
  timespec now{};
  system_call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1000 * ring::kMillisecond + now.tv_nsec;
}

}  // namespace

bool HeapWalk::is_late() {
  constexpr uint32_t kTicksBetweenChecks = 4096;
  if (++ticks_ >= kTicksBetweenChecks) {
    ticks_ = 0;
    was_cut_short_ |=
        graph.is_full() || thread_time_ns() > cpu_deadline_ || ring::now_ns() > clock_deadline_;
  }
  return was_cut_short_;
}

void HeapWalk::link_python(uint32_t from, ObjectPointer live_object, EdgeKind kind) {
  const ObjectKind object = types_.of(live_object);
  if (object.references == References::kNone && object.kind == NodeKind::kObject) {
    return;
  }
  uint32_t node = graph.find(address_of(live_object));
  // An object that is not tracked may be half made, or else holds nothing that matters.
  if (node == 0 && (object.references != References::kTraversed || is_tracked(live_object))) {
    node = graph.add({address_of(live_object), 0, object.kind, object.references, true});
  }
  graph.link(from, node, kind);
}

void HeapWalk::link_if_python(uint32_t from, uintptr_t untrusted, EdgeKind kind) {
  if (may_be_pointer(untrusted) && is_tracked_object_at(memory, untrusted)) {
    link_python(from, object_at(untrusted), kind);
  }
}

void HeapWalk::link_native(uint32_t from, uintptr_t address, ObjectKind object, EdgeKind kind) {
  constexpr uint32_t kTicksForSystemCalls = 16;
  ticks_ += kTicksForSystemCalls;
  const uint32_t known = graph.find(address);
  graph.link(from, known != 0 ? known : graph.add({address, 0, object.kind, object.references}),
             kind);
}

void HeapWalk::queue(uint32_t from, ObjectPointer child) {
  __builtin_prefetch(child);
  const Waiting due = std::exchange(waiting_[queued_++ % std::size(waiting_)], {from, child});
  if (due.child != nullptr) {
    link_python(due.from, due.child, EdgeKind::kUnnamed);
  }
}

void HeapWalk::traverse(uint32_t node, bool is_postponed) {
  const ObjectPointer object = object_at(graph[node].address);
  size_t count = 0;
  auto visit = [&](ObjectPointer child) {
    // Through its class, any instance would seem to keep what the class does.
    if (child != python_type_of(object) && (++count > kManyChildren) == is_postponed) {
      queue(node, child);
    }
    if (count > kManyChildren && !is_postponed) {
      was_cut_short_ |= !postponed_.push(node);
      return true;
    }
    return is_late();
  };
  type_fields_of(object).traverse(
      object,
      [](ObjectPointer child, void* callable) {
        return child != nullptr && (*static_cast<decltype(visit)*>(callable))(child) ? 1 : 0;
      },
      &visit);
}

void HeapWalk::follow(uint32_t node) {
  switch (graph[node].references) {
    case References::kNone:
      break;
    case References::kTraversed:
      traverse(node, false);
      break;
    case References::kOfJaxArray:
      follow_jax_array(*this, node);
      break;
    default:
      follow_pytorch_object(*this, node);
  }
}

void HeapWalk::follow_all() {
  while (!is_late()) {
    if (next_node_ == graph.size()) {
      for (size_t count = 0; count < std::size(waiting_); ++count) {
        queue(0, nullptr);
      }
    }
    if (next_node_ == graph.size()) {
      return;
    }
    constexpr uint32_t kAhead = 4;
    if (next_node_ + kAhead < graph.size()) {
      __builtin_prefetch(object_at(graph[next_node_ + kAhead].address) + 16);
    }
    follow(next_node_++);
  }
}

void HeapWalk::follow_to_the_end() {
  follow_all();
  while (postponed_.size() != 0 && !was_cut_short_) {
    traverse(postponed_.pop(), true);
    follow_all();
  }
}

// Every module's variables are a root, so no path leads through a module that another imported.
void HeapWalk::add_modules() {
  constexpr size_t kEntriesBeforeFile = 12;
  const ObjectPointer modules = object_api.modules();
  for_each_entry(modules, [&](ObjectPointer name, ObjectPointer module) {
    const bool is_module =
        object_api.is_subtype(python_type_of(module), object_api.module_type) != 0;
    const ObjectPointer variables = is_module ? field_of(module, 0) : nullptr;
    if (variables != nullptr && is_str(name) && graph.find(address_of(variables)) == 0) {
      const bool is_users = read_str(name).ascii() == "__main__" ||
                            is_users_file(find_entry(variables, "__file__", kEntriesBeforeFile));
      graph.add({address_of(variables), 0, NodeKind::kGlobals,
                 is_users ? References::kTraversed : References::kNone, true, is_users});
    }
  });
}

void HeapWalk::follow_libraries() {
  for (uint32_t node = 1; node < graph.size() && graph[node].kind == NodeKind::kGlobals; ++node) {
    if (!graph[node].is_users && !was_cut_short_) {
      traverse(node, false);
    }
  }
  follow_to_the_end();
}

void HeapWalk::follow_unrooted() {
  constexpr uintptr_t kWithoutFlags = ~uintptr_t{3};
  constexpr int kGcHeaderBytes = 16;
  const uint32_t first = graph.size();
  for (const ObjectPointer head :
       find_gc_lists(python.layout->minor, python.runtime, python.this_thread())) {
    const uintptr_t next = memory.word(address_of(head)) & kWithoutFlags;
    if (head == nullptr || object_at(memory.word(next, 1) & kWithoutFlags) != head) {
      return;
    }
    for (ObjectPointer link = object_at(next); link != head && link != nullptr && !is_late();
         link = object_at(read<uintptr_t>(link, 0) & kWithoutFlags)) {
      // An extension may release the GIL while it destroys an object that is still in the list.
      if (const ObjectPointer object = link + kGcHeaderBytes;
          graph.find(address_of(object)) == 0 && references_to(object) != 0) {
        link_python(0, object, EdgeKind::kUnnamed);
      }
    }
  }
  follow_to_the_end();
  first_unrooted_ = was_cut_short_ ? 0 : first;
}

bool HeapWalk::run(bool takes_all_objects) {
  if (!graph.prepare()) {
    return false;
  }
  cpu_deadline_ = thread_time_ns() + (takes_all_objects ? kLongestWalkNs : kLongestShortWalkNs);
  clock_deadline_ = ring::now_ns() + kLongestWalkByClockNs;
  next_node_ = 1;
  add_modules();
  add_thread_roots(*this);
  add_autocast_root(*this);
  follow_all();
  if (!takes_all_objects) {
    return true;
  }
  follow_libraries();
  // Without the GIL there are no lists of all objects.
  if (!python.layout->free_threaded) {
    follow_unrooted();
  }
  return true;
}

}  // namespace vramtap::interpose
