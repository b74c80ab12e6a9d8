#include "interpose/census/census.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>
#include <memory>
#include <utility>

#include "interpose/census/result.h"
#include "interpose/loader/exports.h"
#include "interpose/pools/guest.h"
#include "interpose/process/per_process.h"
#include "interpose/process/settings.h"
#include "interpose/stacks/python.h"
#include "interpose/stacks/python_gc.h"

namespace vramtap::interpose {
namespace {

using ring::kMillisecond;
using ring::census_request::kAllObjects;
using ring::census_request::kAtExit;
using ring::census_request::kUsersObjects;

constexpr uint64_t kLongestWaitForGilNs = 2000 * kMillisecond;
constexpr uint64_t kLongestWaitForCensusNs = 5000 * kMillisecond;
// A job that probes for its batch size has many OOMs. The first few always get a census. Later ones
// get one while they have taken under this much time, and one part in so many of the run.
constexpr uint32_t kFirstOoms = 3;
constexpr uint64_t kFirstOomBudgetNs = 600 * kMillisecond;
constexpr uint64_t kOomBudgetOneIn = 10'000;

struct ThreadApi {
  int (*is_initialized)();
  ObjectPointer (*attached_thread)();
  int (*take_gil)();
  void (*give_gil_back)(int);
  ObjectPointer (*release_gil)();
  void (*regain_gil)(ObjectPointer);
  int (*add_pending_call)(int (*)(void*), void*);
  ObjectPointer (*new_function)(const void* definition, ObjectPointer, ObjectPointer);
  ObjectPointer (*call)(ObjectPointer function, ...);
  void (*add_reference)(ObjectPointer);
  void (*drop_reference)(ObjectPointer);
  void (*clear_error)();
  ObjectPointer native_function_type;
  ObjectPointer none;
  // Only without the GIL. It stops the world for its first callback, and all that follow.
  void (*visit_objects)(int (*)(ObjectPointer, void*), void*);
};
constinit ThreadApi thread_api{};

struct Censuses {
  std::atomic<bool> was_started;
  std::atomic<bool> is_open;
  std::atomic<bool> thread_is_in_python;
  std::atomic<uint32_t> begun;  // futexes: the census thread's counts
  std::atomic<uint32_t> ended;
  std::atomic<uint32_t> backward_passes[2];
  std::atomic<uint64_t> ooms;
  std::atomic<uint64_t> ns_at_ooms;
  SpinLock publishing;
};
constinit PerProcess<Censuses> censuses;

// One census, in pages of its own.
class Census {
 public:
  Census() : pages_(map_pages(sizeof(State))) {}
  Census(const Census&) = delete;
  Census& operator=(const Census&) = delete;
  ~Census() {
    if (state_ != nullptr) {
      std::destroy_at(state_);
    }
    if (pages_ != nullptr) {
      unmap_pages(pages_, sizeof(State));
    }
  }

  // The caller has the GIL.
  void take(uint32_t request) {
    if (pages_ == nullptr) {
      return;
    }
    state_ = new (pages_) State;
    request_ = request;
    began_ = ring::now_ns();
    if (python.layout->free_threaded) {
      thread_api.visit_objects(
          [](ObjectPointer /*object*/, void* census) {
            static_cast<Census*>(census)->walk_once();
            return 0;
          },
          this);
    } else {
      walk_once();
    }
    pause_ = ring::now_ns() - began_;
  }

  // Returns the pause in nanoseconds; 0 if there was no census.
  uint64_t publish(Recording& recording, Censuses& all) const {
    if (!has_result_) {
      return 0;
    }
    all.publishing.lock();
    if (state_->result.publish(recording, (request_ & kAtExit) != 0)) {
      recording.push({.address = state_->walk.was_cut_short() ? 1U : 0U,
                      .size = (ring::now_ns() - began_) / 1000,
                      .extra = pause_ / 1000,
                      .kind = Kind::kCensus});
    }
    all.publishing.unlock();
    return pause_;
  }

 private:
  struct State {
    HeapWalk walk;
    CensusResult result;
  };

  void walk_once() {
    if (!std::exchange(has_walked_, true)) {
      has_result_ =
          state_->walk.run((request_ & kAllObjects) != 0) && state_->result.gather(state_->walk);
    }
  }

  void* pages_;
  State* state_ = nullptr;
  uint32_t request_ = 0;
  uint64_t began_ = 0;
  uint64_t pause_ = 0;
  bool has_walked_ = false;
  bool has_result_ = false;
};

void serve_request_for_census(Recording& recording, Censuses& all) {
  std::atomic<uint32_t>& requested = recording.header().census_requested;
  find_autocast_cache();
  Census census;
  // Either close_censuses() sees this flag and waits, or this thread sees that it has run.
  all.thread_is_in_python = true;
  if (all.is_open && python.is_finalizing() == 0) {
    const int before = thread_api.take_gil();
    ring::store_and_wake(all.begun, all.begun + 1);
    if (const uint32_t request = requested.exchange(0); request != 0 && all.is_open) {
      census.take(request);
    }
    thread_api.give_gil_back(before);
  } else {
    all.is_open = false;
  }
  all.thread_is_in_python = false;
  if (Recording::current() != nullptr) {
    census.publish(recording, all);
  }
}

void* serve_censuses(void* argument) {
  Recording& recording = *static_cast<Recording*>(argument);
  Censuses& all = *censuses.peek();
  system_call(SYS_prctl, PR_SET_NAME, "vramtap-census");
  while (all.is_open) {
    std::atomic<uint32_t>& requested = recording.header().census_requested;
    ring::wait_while(requested, 0U, 3'600'000 * kMillisecond);
    if (requested != 0) {
      serve_request_for_census(recording, all);
      ring::store_and_wake(all.ended, all.begun.load());
    }
  }
  return nullptr;
}

// Returns false if `count` has not moved past `seen` in that time.
bool wait_until_past(const std::atomic<uint32_t>& count, uint32_t seen, uint64_t limit_ns,
                     const Censuses& all) {
  const uint64_t start = ring::now_ns();
  for (uint32_t now = count; now <= seen; now = count) {
    if (!all.is_open || ring::now_ns() - start > limit_ns) {
      return false;
    }
    ring::wait_while(count, now, 50 * kMillisecond);
  }
  return true;
}

// Not PyGILState_Check(), which always says yes once there has been a second interpreter.
bool has_gil() {
  const ObjectPointer attached = thread_api.attached_thread();
  return attached != nullptr && attached == python.this_thread();
}

// Python 3.13t never frees a class or a function again once it has had a second thread.
bool may_have_census_thread() { return !python.layout->free_threaded || python.layout->minor > 13; }

void take_census(uint32_t request) {
  const KeepErrno keep;
  Recording* recording = Recording::current();
  Censuses* all = censuses.peek();
  if (recording == nullptr || all == nullptr || !all->is_open || python.is_finalizing() != 0) {
    return;
  }
  if (has_gil()) {
    find_autocast_cache();
    Census census;
    census.take(request);
    census.publish(*recording, *all);
    return;
  }
  if (!may_have_census_thread()) {
    return;
  }
  const uint32_t seen = all->begun;
  ring::request_census(recording->header(), request);
  if (wait_until_past(all->begun, seen, kLongestWaitForGilNs, *all)) {
    wait_until_past(all->ended, seen, kLongestWaitForCensusNs, *all);
  }
}

// A thread that asks for the GIL while Python is being torn down may crash. The caller has the GIL.
void close_censuses() {
  Censuses* all = censuses.peek();
  if (all == nullptr || !all->is_open.exchange(false)) {
    return;
  }
  if (all->thread_is_in_python) {
    const ObjectPointer own = thread_api.release_gil();
    while (all->thread_is_in_python) {
      sleep_briefly();
    }
    thread_api.regain_gil(own);
  }
  if (Recording* recording = Recording::current()) {
    ring::request_census(recording->header(), kUsersObjects);  // which only ends the thread
  }
}

ObjectPointer at_python_exit(ObjectPointer /*self*/, ObjectPointer /*arguments*/) {
  const KeepErrno keep;
  take_census(kAllObjects | kAtExit);
  close_censuses();
  thread_api.add_reference(thread_api.none);
  return thread_api.none;
}

// Null unless the job has imported atexit, as every framework does, and has left it as it was.
ObjectPointer find_atexit_register() {
  const ObjectPointer module = find_entry(object_api.modules(), "atexit");
  const ObjectPointer function =
      module != nullptr && python_type_of(module) == object_api.module_type
          ? find_entry(field_of(module, 0), "register")
          : nullptr;
  return function != nullptr && python_type_of(function) == thread_api.native_function_type
             ? function
             : nullptr;
}

bool call_at_exit(ObjectPointer atexit_register) {
  constexpr int kNoArguments = 4;
  static constexpr struct {
    const char* name = "vramtap_census";
    decltype(&at_python_exit) function = at_python_exit;
    int flags = kNoArguments;
    const char* doc = nullptr;
  } kDefinition;
  const ObjectPointer function = thread_api.new_function(&kDefinition, nullptr, nullptr);
  const ObjectPointer result =
      function != nullptr ? thread_api.call(atexit_register, function, nullptr) : nullptr;
  thread_api.drop_reference(function);
  thread_api.drop_reference(result);
  if (result == nullptr) {
    thread_api.clear_error();
  }
  return result != nullptr;
}

// Python runs pending calls before its exit handlers, so this always comes in time.
int register_at_exit(void* /*argument*/) {
  const KeepErrno keep;
  int unused = 0;
  int* found = python.layout->minor <= 11
                   ? gc_enabled_flag(
                         find_gc_lists(python.layout->minor, python.runtime, python.this_thread()))
                   : nullptr;
  int& gc_is_enabled = found != nullptr ? *found : unused;
  const int before = std::exchange(gc_is_enabled, 0);  // a collection would run the job's code
  const ObjectPointer atexit_register = find_atexit_register();
  const bool is_registered = atexit_register != nullptr && call_at_exit(atexit_register);
  gc_is_enabled = before;
  if (!is_registered) {
    close_censuses();
    Recording* recording = Recording::current();
    if (recording != nullptr && find_entry(object_api.modules(), "atexit") != nullptr) {
      recording->note("Retainers are unknown: the job has replaced Python's atexit.register.");
    }
  }
  return 0;
}

bool find_census_api() {
  bool has_all = true;
  const auto find = [&]<class Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(find_anywhere(name));
    has_all &= pointer != nullptr;
  };
  find(object_api.next_in_dict, "PyDict_Next");
  find(object_api.modules, "PyImport_GetModuleDict");
  find(object_api.first_thread, "PyInterpreterState_ThreadHead");
  find(object_api.main_interpreter, "PyInterpreterState_Main");
  find(object_api.function_type, "PyFunction_Type");
  find(object_api.module_type, "PyModule_Type");
  find(object_api.is_subtype, "PyType_IsSubtype");
  find(thread_api.is_initialized, "Py_IsInitialized");
  find(thread_api.attached_thread,
       python.layout->minor >= 13 ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet");
  find(thread_api.take_gil, "PyGILState_Ensure");
  find(thread_api.give_gil_back, "PyGILState_Release");
  find(thread_api.release_gil, "PyEval_SaveThread");
  find(thread_api.regain_gil, "PyEval_RestoreThread");
  find(thread_api.add_pending_call, "Py_AddPendingCall");
  find(thread_api.new_function, "PyCFunction_NewEx");
  find(thread_api.call, "PyObject_CallFunctionObjArgs");
  find(thread_api.add_reference, "Py_IncRef");
  find(thread_api.drop_reference, "Py_DecRef");
  find(thread_api.clear_error, "PyErr_Clear");
  find(thread_api.native_function_type, "PyCFunction_Type");
  find(thread_api.none, "_Py_NoneStruct");
  if (python.layout->free_threaded) {
    find(thread_api.visit_objects, "PyUnstable_GC_VisitObjects");
  }
  return has_all;
}

// The job's signals must go to its own threads.
bool start_census_thread(Recording& recording) {
  sigset_t every;
  sigset_t before;
  sigfillset(&every);
  pthread_sigmask(SIG_SETMASK, &every, &before);
  pthread_t thread{};
  const bool is_running = pthread_create(&thread, nullptr, serve_censuses, &recording) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return is_running && pthread_detach(thread) == 0;
}

void open_censuses(Recording& recording, Censuses& all) {
  if (all.was_started.exchange(true)) {
    return;
  }
  if (python.layout == nullptr || !find_census_api()) {
    recording.note("Retainers are unknown: vramtap reads release builds of CPython 3.9 to 3.15.");
    return;
  }
  if (thread_api.is_initialized() == 0 || python.is_finalizing() != 0) {
    return;
  }
  if (!SafeMemory::is_available()) {
    recording.note(
        "Retainers are unknown: this system forbids process_vm_readv, with which vramtap reads "
        "the job's objects safely.");
    return;
  }
  if (!find_pytorch_layout() && find_running_library("/libtorch_python.so")) {
    recording.note(
        "What an autograd graph keeps has no retainer: this PyTorch's nodes are not those that "
        "vramtap knows. A newer vramtap may know them.");
  }
  all.is_open = true;
  if (thread_api.add_pending_call(register_at_exit, nullptr) != 0 ||
      (may_have_census_thread() && !start_census_thread(recording))) {
    all.is_open = false;
    recording.note("Retainers are unknown: vramtap could not start a thread. Check ulimit -u.");
  }
}

void start_if_wanted(bool needs_framework) {
  Recording* recording = Recording::current();
  Censuses* all =
      recording != nullptr && settings().finds_retainers && has_python() ? censuses.get() : nullptr;
  if (all != nullptr && !all->was_started &&
      (!needs_framework || find_running_library("/libtorch_python.so") ||
       find_running_library(cupy_pool.path) || find_running_library(xla_pool.path))) {
    const KeepErrno keep;
    open_censuses(*recording, *all);
  }
}

}  // namespace

void start_censuses() { start_if_wanted(true); }

void take_census_at_oom() {
  Censuses* all = censuses.peek();
  const uint64_t start = ring::now_ns();
  if (all != nullptr &&
      (++all->ooms <= kFirstOoms ||
       all->ns_at_ooms <= kFirstOomBudgetNs + (start - settings().start_ns) / kOomBudgetOneIn)) {
    take_census(kAllObjects);
    all->ns_at_ooms += ring::now_ns() - start;
  }
}

void take_census_if_early(BackwardEdge edge) {
  Censuses* all = censuses.peek();
  if (all != nullptr && ++all->backward_passes[static_cast<size_t>(edge)] == 2) {
    take_census(kUsersObjects);
  }
}

// For a caller that knows a good moment, such as the stop of a dry run.
extern "C" [[gnu::visibility("default")]] void vramtap_take_census(int takes_all_objects) {
  start_if_wanted(false);
  take_census(takes_all_objects != 0 ? kAllObjects : kUsersObjects);
}

}  // namespace vramtap::interpose
