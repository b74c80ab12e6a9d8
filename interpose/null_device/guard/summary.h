#pragma once

#include <string>

#include "interpose/null_device/guard/overlay.h"

namespace vramtap::guard {

// Says in one line how many files the job has changed, if any. Temporary files do not count.
void say_what_is_discarded(const Overlay& overlay, const std::string& working_folder);

}  // namespace vramtap::guard
