#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace vramtap::tools::cli {

// To stdout. Throws if it cannot be written.
void print_result(std::string_view text);

// To stderr, as one line that starts with "vramtap: ". The text may come from a trace.
void print_message(std::string_view text);

bool stdout_takes_colour();

// Shows one line on stderr, until the next call or any other output replaces it. It does nothing
// unless stderr is a terminal and the program has run for a second.
void show_progress(const std::function<std::string()>& text);

}  // namespace vramtap::tools::cli
