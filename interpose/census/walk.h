// One census's walk over the job's objects. The GIL is held throughout.
#pragma once

#include "interpose/census/cxx_classes.h"
#include "interpose/census/python_objects.h"

namespace vramtap::interpose {

// It is large, and must be made in zeroed pages.
class HeapWalk {
 public:
  // Starts from the user's variables and from all frames. With `takes_all_objects` it goes on to
  // the libraries' variables, the rest of any large container, and what no variable leads to.
  // Returns false if there was no memory to begin.
  bool run(bool takes_all_objects);

  [[nodiscard]] bool was_cut_short() const { return was_cut_short_; }
  [[nodiscard]] ring::Coverage coverage() const {
    return was_cut_short_ || postponed_.size() != 0 ? ring::Coverage::kPart
           : has_listed_                            ? ring::Coverage::kAllObjects
                                                    : ring::Coverage::kUsersObjects;
  }

  // Each adds the object if it is new. `from` may be 0.
  void link_python(uint32_t from, ObjectPointer live_object, EdgeKind kind);
  void link_if_python(uint32_t from, uintptr_t untrusted, EdgeKind kind);
  void link_native(uint32_t from, uintptr_t address, ObjectKind object, EdgeKind kind);

  CxxClass class_at(uintptr_t address) { return classes.of(memory, address); }

  ObjectGraph graph;
  SafeMemory memory;
  CxxClasses classes;

 private:
  // Children wait in a queue while their memory is fetched.
  struct Waiting {
    ObjectPointer child;
    uint32_t from;
    bool is_listed;  // it is of no interest unless it is in the graph already
  };

  bool is_late();
  void add_modules();
  bool add_listed(ObjectPointer head);
  bool add_all_tracked();
  void follow_the_rest();
  void follow_all();
  void prefetch_ahead();
  void follow(uint32_t node);
  void traverse(uint32_t node, bool is_postponed);
  void queue(Waiting next);

  Waiting waiting_[32];
  size_t queued_;

  PythonTypes types_;
  PageVector<uint32_t> postponed_;  // large containers
  uint32_t next_node_;
  uint32_t ticks_;
  uint64_t cpu_deadline_;
  uint64_t clock_deadline_;
  bool has_listed_;  // every tracked object is in the graph
  bool was_cut_short_;
};

// ---- python_threads.cpp

// The frames of every thread, and the exceptions that they are handling.
void add_thread_roots(HeapWalk& walk);

// ---- pytorch_objects.cpp

// Needs the loader. False if PyTorch is loaded and its autograd nodes cannot be read.
bool find_pytorch_layout();
// Reads a large file, once, if the job has used autocast.
void find_autocast_cache();
void add_autocast_root(HeapWalk& walk);
void follow_pytorch_object(HeapWalk& walk, uint32_t node);
// 0 if it is not on a GPU.
uintptr_t data_of_storage(HeapWalk& walk, uintptr_t storage);
uint64_t bytes_of_tensor(HeapWalk& walk, uintptr_t tensor);

// ---- jax_objects.cpp

void follow_jax_array(HeapWalk& walk, uint32_t node);

}  // namespace vramtap::interpose
