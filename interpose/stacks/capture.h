// The calling thread's whole stack as one id. A stack that was seen before costs no record, no
// lock, no malloc and no system call. Captures of stacks, modules and shapes leave errno as it was.
#pragma once

#include "interpose/process/recording.h"
#include "interpose/stacks/native.h"

namespace vramtap::interpose {

// Finds Python and opens libunwind. It uses the loader, so no pool's lock may be held.
void prepare_stacks();

StackId capture_stack(Recording& recording);

// The stack that came at this point last time: after the same capture, at the same Python
// instruction or autograd node, and as deep in the native stack. Its other frames are not checked.
StackId predict_stack(Recording& recording);

// A capture with native frames only if there is no Python frame and no autograd node.
StackId capture_line(Recording& recording);

// Captures the native frames as addresses, even if the user turned native stacks off.
void capture_callers(Recording& recording, NativeFrames& callers);

// Captures only the Python frames, for a line that is making an autograd node. What that line
// allocates next is marked as part of a graph.
uint32_t capture_forward_chain(Recording& recording);

// The torch.nn.Module that is being called, or else the one that made the running autograd node.
// Call it after a capture of the stack. It is kept apart from the stack, because like layers would
// otherwise each have their own stacks.
uint32_t capture_nn_module(Recording& recording);

// The tensor that the current scope is making, if any.
ShapeId capture_shape(Recording& recording);

uint32_t capture_mark_name(Recording& recording, std::string_view name);

}  // namespace vramtap::interpose
