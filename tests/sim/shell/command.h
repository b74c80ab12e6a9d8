// One command of a script, and the tables that say what each does.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shell {

struct Command {
  std::vector<std::string> words;  // words[0] is the command's name.
  std::vector<Command> body;       // The lines of a `fork` or `clone`, up to its `end`.
  bool quiet = false;              // Print a status only if it is a failure.

  std::string text(size_t first = 0) const;
  bool has(size_t index) const { return index < words.size(); }
  // Whether any argument is this word.
  bool has_word(std::string_view word) const;

  // These end the program if the argument is missing or malformed.
  const std::string& word(size_t index) const;
  uint64_t number(size_t index) const;  // Decimal or 0x hexadecimal, with an optional K, M or G.
  int integer(size_t index) const { return static_cast<int>(number(index)); }
  // The words from `first` on, as a command of their own.
  Command rest(size_t first) const;
};

// A command whose status is printed after it runs.
struct CudaCommand {
  std::string_view name;
  CUresult (*run)(const Command&);
};

struct PlainCommand {
  std::string_view name;
  void (*run)(const Command&);
};

std::span<const CudaCommand> context_commands();
std::span<const CudaCommand> memory_commands();
std::span<const CudaCommand> stream_commands();
std::span<const CudaCommand> mapping_commands();
std::span<const PlainCommand> flow_commands();
std::span<const PlainCommand> process_commands();

void run(const Command& command);

// For `exec`, which starts the program again with the same arguments.
void remember_invocation(char** arguments);

}  // namespace shell
