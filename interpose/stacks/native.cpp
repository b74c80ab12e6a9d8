#include "interpose/stacks/native.h"

#include <pthread.h>
#include <unwind.h>

#include <bit>

#include "interpose/process/per_process.h"
#include "interpose/process/system.h"
#include "interpose/stacks/memo.h"
#include "interpose/stacks/modules.h"
#include "interpose/stacks/python.h"
#include "interpose/stacks/step_rules.h"

namespace vramtap::interpose {
namespace {

struct RuleCache {
  Memo by_return_address;
  Memo module_by_address;  // for libgcc's unwinder, which needs no rule
};
constinit PerProcess<RuleCache> known_rules;

struct StackBounds {
  uintptr_t low;
  uintptr_t high;  // 0 until asked for
};
constinit thread_local StackBounds thread_stack{};

[[gnu::cold, gnu::noinline]] void find_bounds_of_this_thread() {
  const KeepErrno keep;
  thread_stack = {1, 1};
  pthread_attr_t attributes;
  void* low = nullptr;
  size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    thread_stack = {reinterpret_cast<uintptr_t>(low), reinterpret_cast<uintptr_t>(low) + size};
  }
}

struct Walk {
  Recording& recording;
  RuleCache& rules;
  const Module* modules;
  StopAt stop;
  NativeFrames& frames;
  WalkInputs& inputs;
  uintptr_t fp_source = 0;  // where the current fp was read from; 0 while it is the starting fp

  // A cached rule stays valid as long as its module is loaded.
  template <class Learn>
  StepRule cached_rule(Memo& memo, uintptr_t pc, Learn learn) {
    const uint64_t key = key_for_word(pc);
    auto rule = std::bit_cast<StepRule>(memo.find(key));
    if (rule.base == 0 ||
        (rule.module != 0 && !modules[rule.module].loaded.load(std::memory_order_relaxed))) {
      const std::optional<const Module*> module = find_module(recording, pc - 1);
      rule = module.value_or(nullptr) != nullptr ? learn(**module)
                                                 : StepRule{.base = StepRule::kOutermost};
      if (module) {
        memo.remember(key, std::bit_cast<uint64_t>(rule));
      } else {
        inputs.mark_uncacheable();
      }
    }
    return rule;
  }

  void add(uintptr_t pc, const Module& module) {
    if (!module.is_ours) {
      frames.add(ring::native_frame(module.id, ring::address_of(pc - module.bias)));
    }
  }
};

// Reads only between the frame and the top of the thread's stack, so that a wrong table can give a
// wrong stack but never a fault.
bool step(const StepRule rule, uintptr_t top, Registers& frame, Walk& walk) {
  const auto read = [&](uintptr_t address, uintptr_t& word) {
    if (address < frame.sp || address > top - sizeof word) {
      return false;
    }
    std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return true;
  };
  if (rule.base != StepRule::kSp) {
    walk.inputs.add_pointer(walk.fp_source, frame.fp);
  }
  Registers caller{.sp = (rule.base == StepRule::kSp ? frame.sp : frame.fp) + rule.offset,
                   .fp = frame.fp};
  bool readable = true;
  if (rule.base == StepRule::kAtFp) {
    const uintptr_t saved_at = caller.sp;
    readable = read(saved_at, caller.sp) && read(walk.fp_source = frame.fp, caller.fp);
    walk.inputs.add_pointer(saved_at, caller.sp);
  } else if (rule.saved_fp != 0) {
    readable = read(walk.fp_source = caller.sp - rule.saved_fp * sizeof(uintptr_t), caller.fp);
  }
  if (!readable || !read(caller.sp - sizeof(uintptr_t), caller.pc)) {
    walk.inputs.mark_uncacheable();
    return false;
  }
  walk.inputs.add_return_address(caller.sp - sizeof(uintptr_t), caller.pc);
  if (caller.pc == 0) {
    return false;
  }
  frame = caller;
  return true;
}

// False if this stack needs a full unwinder.
bool walk_by_rules(Walk& walk, Registers frame) {
  const uintptr_t top = top_of_stack_at(frame.sp);
  if (top == 0) {
    return false;  // a fibre, or a signal handler on its own stack
  }
  while (!walk.frames.full()) {
    const StepRule rule =
        walk.cached_rule(walk.rules.by_return_address, frame.pc,
                         [&](const Module& module) { return learn_step(module, frame.pc); });
    if (rule.base == StepRule::kTooComplex) {
      return false;
    }
    if (rule.is_python_interpreter != 0 && walk.stop == StopAt::kPythonInterpreter) {
      break;
    }
    walk.add(frame.pc, walk.modules[rule.module]);
    if (rule.base == StepRule::kOutermost || !step(rule, top, frame, walk)) {
      break;
    }
  }
  return true;
}

_Unwind_Reason_Code add_libgcc_frame(_Unwind_Context* context, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  int interrupted = 0;  // by a signal: then the address is not one after a call
  uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
  if (pc == 0 || walk.frames.full() ||
      (walk.stop == StopAt::kPythonInterpreter &&
       is_python_interpreter_loop(_Unwind_GetRegionStart(context)))) {
    return _URC_END_OF_STACK;
  }
  pc += interrupted;
  const StepRule rule =
      walk.cached_rule(walk.rules.module_by_address, pc, [](const Module& module) {
        StepRule known{.base = StepRule::kTooComplex};
        known.module = module.id;
        return known;
      });
  walk.add(pc, walk.modules[rule.module]);
  return _URC_NO_REASON;
}

}  // namespace

uintptr_t top_of_stack_at(uintptr_t address) {
  if (thread_stack.high == 0) {
    find_bounds_of_this_thread();
  }
  return address >= thread_stack.low && address < thread_stack.high ? thread_stack.high : 0;
}

void walk_native_stack(Recording& recording, const Registers& start, StopAt stop,
                       NativeFrames& frames, WalkInputs& inputs) {
  RuleCache* rules = known_rules.get();
  const Module* modules = module_table();
  if (rules == nullptr || modules == nullptr) {
    return;
  }
  Walk walk{recording, *rules, modules, stop, frames, inputs};
  if (!libunwind_is_loaded() || !walk_by_rules(walk, start)) {
    inputs.mark_uncacheable();
    frames.count = 0;
    _Unwind_Backtrace(add_libgcc_frame, &walk);
  }
}

}  // namespace vramtap::interpose
