#include "shell/command.h"

#include <algorithm>
#include <charconv>

#include "interpose/null_device/machine/statuses.h"
#include "shell/io.h"

namespace shell {
namespace {

template <class Row>
const Row* find(std::initializer_list<std::span<const Row>> tables, std::string_view name) {
  for (const std::span<const Row> table : tables) {
    for (const Row& row : table) {
      if (row.name == name) {
        return &row;
      }
    }
  }
  return nullptr;
}

// Not from cuGetErrorName, so that the driver sees only the script's own calls.
std::string name_of(CUresult code) {
  const null_device::Status* status = null_device::find_status(code);
  return status != nullptr ? status->name : std::to_string(code);
}

}  // namespace

std::string Command::text(size_t first) const {
  std::string joined;
  for (size_t i = first; i < words.size(); ++i) {
    joined += (i > first ? " " : "") + words[i];
  }
  return joined;
}

bool Command::has_word(std::string_view word) const {
  return std::find(words.begin() + 1, words.end(), word) != words.end();
}

const std::string& Command::word(size_t index) const {
  if (!has(index)) {
    fail("too few arguments: " + text());
  }
  return words[index];
}

uint64_t Command::number(size_t index) const {
  std::string_view digits = word(index);
  const size_t unit = std::string_view("KMG").find(digits.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  digits.remove_suffix(shift != 0 ? 1 : 0);
  const bool hex = digits.starts_with("0x");
  digits.remove_prefix(hex ? 2 : 0);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, hex ? 16 : 10);
  if (error != std::errc() || end != digits.end() || (value << shift) >> shift != value) {
    fail("not a number: " + word(index));
  }
  return value << shift;
}

Command Command::rest(size_t first) const {
  word(first);
  return {{words.begin() + static_cast<ptrdiff_t>(first), words.end()}, body, quiet};
}

void run(const Command& command) {
  const std::string& name = command.word(0);
  if (const auto* row = find({flow_commands(), process_commands()}, name)) {
    row->run(command);
    return;
  }
  const auto* row =
      find({memory_commands(), stream_commands(), mapping_commands(), context_commands()}, name);
  if (row == nullptr) {
    fail("unknown command: " + name);
  }
  const CUresult status = row->run(command);
  if (!command.quiet || status != CUDA_SUCCESS) {
    print(command.text() + " -> " + name_of(status));
  }
}

}  // namespace shell
