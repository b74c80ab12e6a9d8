// Code often clears a tensor and then launches a kernel of its own that writes into it, as
// torchvision's nms does. No operator tells of that write, so the zeros must not pass for its
// result.
#pragma once

#include <cstddef>

namespace null_device {

// Lives while one of PyTorch's operators runs on this thread.
class InOperator {
 public:
  InOperator();
  ~InOperator();
  InOperator(const InOperator&) = delete;
  InOperator& operator=(const InOperator&) = delete;
};

// Called by the operator that clears it.
void on_cleared(const void* address, size_t bytes);

// Doubts what the code that is launching has lately had cleared.
void on_launch();

}  // namespace null_device
