// The Python frames of the calling thread, read without the GIL: the caller may hold a pool's lock,
// for which the holder of the GIL may be waiting.
#pragma once

#include <cstdint>

#include "interpose/process/recording.h"
#include "interpose/stacks/native.h"

namespace vramtap::interpose {

using PythonFrames = Frames<ring::kMaxPythonFrames>;

// Looks for an interpreter in the process, until one is found.
void find_python();
void forget_unloaded_python();
bool has_python();

bool is_python_interpreter_loop(uintptr_t function);

// Innermost first, as ring::python_frame() words.
void walk_python_stack(Recording& recording, PythonFrames& frames);

// A hash of where each Python frame stands, which is much quicker than a walk. It is 0 if there is
// no frame. A stack gets another key whenever code_generation rises.
uint64_t key_for_python_stack();

// The same for the innermost frame alone.
uint64_t key_for_python_frame();

// Call these two right after key_for_python_stack(); the second may follow either key.

// The innermost torch.nn.Module that is being called; 0 if there is none. Modules are recognised
// from the first walk that meets one.
uint32_t id_for_called_module(Recording& recording);
bool python_gc_is_running();

}  // namespace vramtap::interpose
