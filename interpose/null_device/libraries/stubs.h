#pragma once

#include <string_view>

namespace null_device {

// True if the job's own library may serve the call.
bool works_without_a_device(std::string_view function);

}  // namespace null_device
