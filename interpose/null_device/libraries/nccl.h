#pragma once

namespace null_device {

// What NCCL's arguments do not tell of the next communicator: its size, if it is split from
// another, and whether it only stands for a Gloo group, which takes no GPU memory.
void describe_next_group(int ranks, bool is_gloo);

}  // namespace null_device
