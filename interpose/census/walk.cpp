#include "interpose/census/walk.h"

#include <ctime>
#include <numeric>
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

void HeapWalk::queue(Waiting next) {
  if (!next.is_listed) {
    __builtin_prefetch(next.child);
  }
  graph.prefetch_slot(address_of(next.child));
  graph.prefetch_node(
      address_of(waiting_[(queued_ + std::size(waiting_) / 2) % std::size(waiting_)].child));
  const Waiting due = std::exchange(waiting_[queued_++ % std::size(waiting_)], next);
  if (due.is_listed) {
    graph.link(due.from, graph.find(address_of(due.child)), EdgeKind::kUnnamed);
  } else if (due.child != nullptr) {
    link_python(due.from, due.child, EdgeKind::kUnnamed);
  }
}

void HeapWalk::traverse(uint32_t node, bool is_postponed) {
  const ObjectPointer object = object_at(graph[node].address);
  const ObjectPointer type = python_type_of(object);
  // Most children are strings and numbers, and reading their types is most of the cost. Once all
  // tracked objects are known, only an instance's children are read, for CuPy's memory.
  const bool is_listed =
      has_listed_ && (graph[node].kind != NodeKind::kObject || type == object_api.function_type);
  size_t count = 0;
  auto visit = [&](ObjectPointer child) {
    // Through its class, any instance would seem to keep what the class does.
    if (child != type && (++count > kManyChildren) == is_postponed) {
      queue({child, node, is_listed});
    }
    if (count > kManyChildren && !is_postponed) {
      was_cut_short_ |= !postponed_.push(node);
      return true;
    }
    return is_late();
  };
  fields_of_type(type).traverse(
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

// A dict has its entries in another block. Not inlined, GCC drops a function that only prefetches.
[[gnu::always_inline]] inline void HeapWalk::prefetch_ahead() {
  constexpr uint32_t kAhead = 4;
  if (next_node_ + 2 * kAhead >= graph.size()) {
    return;
  }
  const ObjectPointer far = object_at(graph[next_node_ + 2 * kAhead].address);
  __builtin_prefetch(far);
  __builtin_prefetch(far + 64);
  const ObjectGraph::Node& near = graph[next_node_ + kAhead];
  if (near.kind == NodeKind::kDict) {
    const ObjectPointer keys = field_of(object_at(near.address), 16);
    __builtin_prefetch(keys);
    __builtin_prefetch(keys + 64);
  }
}

void HeapWalk::follow_all() {
  while (!is_late()) {
    if (next_node_ == graph.size()) {
      for (size_t count = 0; count < std::size(waiting_); ++count) {
        queue({});
      }
    }
    if (next_node_ == graph.size()) {
      return;
    }
    prefetch_ahead();
    follow(next_node_++);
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

// Each link must be read before the next can be, so the list is walked from both ends at once.
bool HeapWalk::add_listed(ObjectPointer head) {
  constexpr int kGcHeaderBytes = 16;
  ObjectPointer ends[] = {head, head};
  for (int side = 0; !is_late(); side = 1 - side) {
    const ObjectPointer link = untagged(read<uintptr_t>(ends[side], 8 * side));
    if (link == ends[1 - side] || link == head || link == nullptr) {
      return true;
    }
    ends[side] = link;
    __builtin_prefetch(untagged(read<uintptr_t>(link, 8 * side)));
    // An extension may release the GIL while it destroys an object that is still in the list.
    if (const ObjectPointer object = link + kGcHeaderBytes;
        graph.find(address_of(object)) == 0 && references_to(object) != 0) {
      link_python(0, object, EdgeKind::kUnnamed);
    }
  }
  return false;
}

// It may take half of the time that is left. Returns false unless it added every tracked object.
bool HeapWalk::add_all_tracked() {
  const uint64_t deadline = cpu_deadline_;
  cpu_deadline_ = std::midpoint(thread_time_ns(), deadline);
  const bool has_all = std::ranges::all_of(
      find_gc_lists(python.layout->minor, python.runtime, python.this_thread()),
      [&](ObjectPointer head) {
        const uintptr_t next = address_of(untagged(memory.word(address_of(head))));
        return head != nullptr && untagged(memory.word(next, 1)) == head && add_listed(head);
      });
  cpu_deadline_ = deadline;
  return has_all;
}

void HeapWalk::follow_the_rest() {
  // Without the GIL there are no lists of all objects.
  has_listed_ = !python.layout->free_threaded && add_all_tracked();
  const bool listing_was_cut_short = std::exchange(was_cut_short_, false);
  for (uint32_t node = 1; node < graph.size() && graph[node].kind == NodeKind::kGlobals; ++node) {
    if (!graph[node].is_users && !was_cut_short_) {
      traverse(node, false);
    }
  }
  follow_all();
  while (postponed_.size() != 0 && !was_cut_short_) {
    traverse(postponed_.pop(), true);
    follow_all();
  }
  was_cut_short_ |= listing_was_cut_short;
}

bool HeapWalk::run(bool takes_all_objects) {
  if (!graph.prepare(object_layout_of(*python.layout).spacing_bits)) {
    return false;
  }
  cpu_deadline_ = thread_time_ns() + (takes_all_objects ? kLongestWalkNs : kLongestShortWalkNs);
  clock_deadline_ = ring::now_ns() + kLongestWalkByClockNs;
  next_node_ = 1;
  add_modules();
  add_thread_roots(*this);
  add_autocast_root(*this);
  follow_all();
  if (takes_all_objects && !was_cut_short_) {
    follow_the_rest();
  }
  return true;
}

}  // namespace vramtap::interpose
