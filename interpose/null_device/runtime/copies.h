// Copies between the host and the device. Each one to the host is a value that the job may act on.
#pragma once

#include <cstdint>
#include <optional>

#include "interpose/null_device/runtime/values.h"

namespace null_device {

// An operator such as nonzero counts on the device, reads the count back, and sizes its output.
struct DictatedCount {
  int64_t count;
  Quality quality;  // if it is made up, it is the most that the count could be
};

// While it is set, this is what the thread reads back in place of a number that is not known.
inline thread_local std::optional<DictatedCount> dictated_count;

}  // namespace null_device
