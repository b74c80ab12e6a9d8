// Commands that run other commands: again, on other threads, or at exit.
#include <cstdlib>
#include <thread>

#include "shell/command.h"
#include "shell/io.h"
#include "shell/route.h"

namespace shell {
namespace {

// Never destroyed, so that the program can exit while they run.
std::vector<std::thread>& background() {
  static auto* const threads = new std::vector<std::thread>;
  return *threads;
}

// Runs `COMMAND ; COMMAND ...`. A `repeat` takes the rest of the line as its own.
void run_sequence(const Command& sequence) {
  Command step{.body = sequence.body, .quiet = sequence.quiet};
  for (const std::string& word : sequence.words) {
    if (word != ";" || step.word(0) == "repeat") {
      step.words.push_back(word);
      continue;
    }
    run(step);
    step.words.clear();
  }
  run(step);
}

std::thread start_in_context(const Command& sequence) {
  CUcontext context = nullptr;
  cuda().cuCtxGetCurrent(&context);
  return std::thread([context, sequence] {
    cuda().cuCtxSetCurrent(context);
    run_sequence(sequence);
  });
}

void run_at_exit(const Command& sequence) {
  const auto handler = [](int /*status*/, void* saved) {
    run_sequence(*static_cast<Command*>(saved));
  };
  on_exit(handler, new Command(sequence));
}

void repeat(const Command& command) {
  const uint64_t count = command.number(1);
  for (uint64_t turn = 0; turn < count; ++turn) {
    Command sequence = command.rest(2);
    for (std::string& word : sequence.words) {
      if (const size_t at = word.find("$i"); at != std::string::npos) {
        word.replace(at, 2, std::to_string(turn));
      }
    }
    run_sequence(sequence);
  }
}

void quiet(const Command& command) {
  Command inner = command.rest(1);
  inner.quiet = true;
  run(inner);
}

void on_thread(const Command& command) { start_in_context(command.rest(1)).join(); }

void on_bare_thread(const Command& command) { std::thread(run_sequence, command.rest(1)).join(); }

void spawn(const Command& command) { background().push_back(start_in_context(command.rest(1))); }

void join(const Command& /*command*/) {
  for (std::thread& thread : background()) {
    thread.join();
  }
  background().clear();
}

void at_exit(const Command& command) { run_at_exit(command.rest(1)); }

// Releases the context from an exit handler, as the CUDA runtime does.
void release_at_exit(const Command& command) {
  run_at_exit({.words = {"release-context", command.word(1)}, .quiet = command.quiet});
}

constexpr PlainCommand kFlowCommands[] = {
    {"repeat", repeat},    {"quiet", quiet},
    {"thread", on_thread}, {"bare-thread", on_bare_thread},
    {"spawn", spawn},      {"join", join},
    {"at-exit", at_exit},  {"release-at-exit", release_at_exit},
};

}  // namespace

std::span<const PlainCommand> flow_commands() { return kFlowCommands; }

}  // namespace shell
