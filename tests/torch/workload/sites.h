// Named functions to allocate from, so that a report's sites can be told apart by their frames.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "binding.h"

namespace workload {

// Allocates from within the function make_SITE. Null when out of memory.
std::shared_ptr<binding::Block> allocate_at(const std::string& site, std::size_t bytes);

}  // namespace workload
