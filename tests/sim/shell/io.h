// Input and output without stdio, whose buffers a forked child would flush or rewind.
#pragma once

#include <optional>
#include <string>

namespace shell {

// The next line of stdin, or nothing at its end.
std::optional<std::string> read_line();

// One write, so that the lines of threads and processes never mix.
void print(const std::string& line);

// For a mistake in the script: says so on stderr and exits with 2.
[[noreturn]] void fail(const std::string& message);

}  // namespace shell
