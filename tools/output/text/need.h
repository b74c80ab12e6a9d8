// The words for a need, which `fit` and `report` share.
#pragma once

#include "tools/predict/need.h"

namespace vramtap::tools {

// "7.41 GiB", "at least 7.41 GiB", "between 6.90 GiB and 7.41 GiB". Rounded so as to stay true.
std::string required_text(const Required& required);

// One line of a report.
std::string need_line(const Need& need, const std::string& directory);
// For a need that has a card-sized part.
std::string card_sized_text(const Need& need, const std::string& directory);

std::string caveat_text(Caveat caveat);

// "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True", for a shell.
std::string setting_text(const std::string& settings);

}  // namespace vramtap::tools
