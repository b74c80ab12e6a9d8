// cuda-shell ROUTE: runs the CUDA commands on its standard input. See ../README.md.
#include <optional>
#include <sstream>

#include "shell/command.h"
#include "shell/io.h"
#include "shell/route.h"

namespace shell {
namespace {

// Reads no further than it must, so that a test can feed the shell a line at a time.
std::optional<Command> read_command() {
  Command command;
  while (command.words.empty()) {
    const std::optional<std::string> line = read_line();
    if (!line) {
      return std::nullopt;
    }
    std::istringstream words(*line);
    for (std::string word; words >> word && word[0] != '#';) {
      command.words.push_back(word);
    }
  }
  const std::string& first = command.words.front();
  const std::string& last = command.words.back();
  const bool opens_block = first != "say" && (last == "fork" || last == "clone");
  while (opens_block) {
    std::optional<Command> inner = read_command();
    if (!inner) {
      fail(last + " without end");
    }
    if (inner->word(0) == "end") {
      break;
    }
    command.body.push_back(std::move(*inner));
  }
  return command;
}

}  // namespace
}  // namespace shell

int main(int argc, char** argv) {
  if (argc != 2 || !shell::choose_route(argv[1])) {
    shell::fail(
        "usage: cuda-shell dlsym|dlsym-per-thread|proc|proc2|nested|per-thread, or "
        "cuda-shell-linked linked");
  }
  shell::remember_invocation(argv);
  while (const std::optional<shell::Command> command = shell::read_command()) {
    shell::run(*command);
  }
}
