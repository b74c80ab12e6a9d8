#pragma once

#include <string_view>

namespace vramtap::cli {

// To stdout. Throws if it cannot be written.
void print_result(std::string_view text);

// To stderr, as one line that starts with "vramtap: ". The text may come from a trace.
void print_message(std::string_view text);

bool stdout_takes_colour();

}  // namespace vramtap::cli
