// Numbers and names as a terminal should show them.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace vramtap::tools {

using fmt::format;
using Rows = std::vector<std::vector<std::string>>;

inline constexpr size_t kPageWidth = 100;

// Three significant digits, in powers of 1024: "58.0 MiB", "6.05 GiB", "512 B".
std::string bytes_text(uint64_t bytes);

// "+58.0 MiB", "-512 B", "0".
std::string signed_bytes_text(int64_t bytes);

// "12%", "<1%".
std::string percent_text(uint64_t part, uint64_t whole);

// "1 block", "2 blocks".
std::string count_text(size_t count, std::string_view one, std::string_view several);

// "0.42 s", "12.3 s", "2 min 14 s", "30 h 5 min".
std::string duration_text(uint64_t microseconds);

// Text from a trace with control characters and broken UTF-8 written as \xNN.
std::string printable(std::string_view text);

// One word for a shell.
std::string shell_word(std::string_view word);

// `text` must be printable. Counts characters, and takes each to be one column wide.
size_t width_of(std::string_view text);
std::string cut_to(std::string_view text, size_t width);

// Text from a trace, made printable and cut to `width`.
inline std::string excerpt(std::string_view text, size_t width) {
  return cut_to(printable(text), width);
}

// Lines of at most `width` columns, each starting with `indent`.
std::string wrapped(std::string_view text, std::string_view indent = "", size_t width = kPageWidth);

// The same, indented and as wide as the page. Empty for an empty text.
std::string paragraph(std::string_view text);

// Columns two spaces apart. `alignment` has an 'l' or an 'r' for each.
std::string table(const Rows& rows, std::string_view alignment, std::string_view indent = "  ");

// For sorting what must not be changed.
template <class Item>
std::vector<const Item*> pointers_to(const std::vector<Item>& items) {
  std::vector<const Item*> pointers(items.size());
  std::iota(pointers.begin(), pointers.end(), items.data());
  return pointers;
}

// How many of `rows` to show for --top. "1 more site" would take the row that could show it.
inline size_t rows_to_show(size_t rows, size_t top) { return rows <= top + 1 ? rows : top; }

}  // namespace vramtap::tools
