#include "tools/output/text/words.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "proto/ring/printable.h"

namespace vramtap::tools {

std::string bytes_text(uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024) {
    return format("{} B", bytes);
  }
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1023.5; ++unit) {
    value /= 1024;
  }
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return format("{:.{}f} {}", value, decimals, kUnits[unit]);
}

std::string signed_bytes_text(int64_t bytes) {
  const auto size = static_cast<uint64_t>(bytes);
  return bytes == 0 ? "0" : bytes > 0 ? "+" + bytes_text(size) : "-" + bytes_text(0 - size);
}

std::string duration_text(uint64_t microseconds) {
  const double exact = static_cast<double>(microseconds) / 1e6;
  if (exact < 59.95) {
    return format("{:.{}f} s", exact, exact < 9.995 ? 2 : 1);
  }
  const uint64_t seconds = std::max<uint64_t>(microseconds / 1'000'000, 60);
  return seconds < 3600 ? format("{} min {} s", seconds / 60, seconds % 60)
                        : format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

std::string percent_text(uint64_t part, uint64_t whole) {
  const double percent =
      100 * static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
  return percent < 0.5 ? "<1%" : format("{:.0f}%", percent);
}

std::string count_text(size_t count, std::string_view one, std::string_view several) {
  return format("{} {}", count, count == 1 ? one : several);
}

std::string printable(std::string_view text) {
  std::string result;
  append_printable(text, [&](std::string_view part) { result += part; });
  return result;
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter >= 0x80 ||
           std::string_view("_-+=.,/:@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) {
    return printable(word);
  }
  std::string quoted = "'";
  for (const char letter : printable(word)) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return quoted + "'";
}

size_t width_of(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

std::string cut_to(std::string_view text, size_t width) {
  if (width_of(text) <= width) {
    return std::string(text);
  }
  size_t end = 0;
  for (size_t seen = 0; continues_character(text[end]) || ++seen < width;) {
    ++end;
  }
  return std::string(text.substr(0, end)) + "…";
}

std::string wrapped(std::string_view text, std::string_view indent, size_t width) {
  std::string result;
  std::string line;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (!line.empty() && indent.size() + width_of(line) + 1 + width_of(word) > width) {
      result += format("{}{}\n", indent, line);
      line.clear();
    }
    line += format("{}{}", line.empty() ? "" : " ", word);
  }
  return result + format("{}{}\n", indent, line);
}

std::string paragraph(std::string_view text) { return text.empty() ? "" : wrapped(text, "  "); }

std::string table(const Rows& rows, std::string_view alignment, std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    // A last cell on the left may be as long as it likes.
    for (size_t column = 0; column < row.size(); ++column) {
      const bool runs_on = column + 1 == row.size() && alignment[column] == 'l';
      widths[column] = std::max(widths[column], runs_on ? 0 : width_of(row[column]));
    }
  }
  std::string result;
  for (const std::vector<std::string>& row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string& cell = row[column];
      const std::string padding(widths[column] - std::min(width_of(cell), widths[column]), ' ');
      line += (alignment[column] == 'r' ? padding + cell : cell + padding) + "  ";
    }
    result += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return result;
}

}  // namespace vramtap::tools
