#include <fcntl.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "proto/trace/secrets.h"
#include "proto/trace/size.h"
#include "tools/cli/child.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/dry_environment.h"
#include "tools/cli/environment.h"
#include "tools/cli/run_folder.h"

namespace vramtap::tools::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kCollectorLimit = 90s;

// A zombie does not count: it may be waiting for this very process to reap it.
bool is_alive(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat, '\0');
  const size_t name_end = stat.rfind(") ");
  return name_end != std::string::npos && stat[name_end + 2] != 'Z';
}

// When a container's first process ends, the kernel kills every other, collectors included. A
// process that outlives the command is not waited for.
void wait_for_collectors(const fs::path& folder, pid_t command) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const auto deadline = std::chrono::steady_clock::now() + kCollectorLimit;
  for (const fs::path& path : trace_files_in(folder)) {
    const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    const std::optional<pb::Process> process =
        trace::is_being_written(file) ? process_of(path) : std::nullopt;
    if (!process || process->host() != host ||
        (process->pid() != command && is_alive(process->pid()))) {
      continue;
    }
    while (trace::is_being_written(file) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(5ms);
    }
  }
}

}  // namespace

int run(const RunOptions& options) {
  if (options.command.empty()) {
    throw std::invalid_argument("run needs a command, as in: vramtap run python train.py");
  }
  if (options.max_size) {
    setenv("VRAMTAP_MAX_SIZE", std::to_string(parse_size(*options.max_size)).c_str(), 1);
  }
  if (const auto limit = parse_option("--limit", options.limit, parse_capacity)) {
    setenv("VRAMTAP_LIMIT", std::to_string(*limit).c_str(), 1);
  }
  if (options.spill) {
    setenv("VRAMTAP_SPILL", "1", 1);
  }
  if (options.stacks) {
    setenv("VRAMTAP_STACKS", options.stacks->c_str(), 1);
  }
  if (options.retainers) {
    setenv("VRAMTAP_RETAINERS", options.retainers->c_str(), 1);
  }
  if (options.uses) {
    setenv("VRAMTAP_USES", options.uses->c_str(), 1);
  }
  if (options.quiet) {
    setenv("VRAMTAP_QUIET", "1", 1);
  } else if (variable("VRAMTAP_RESTARTED") == "quietly") {
    unsetenv("VRAMTAP_QUIET");  // a traced notebook set that for itself
  }
  preload(library_path());
  // The library asks the same of GCC's sanitizer, but a program's own defaults overrule it.
  setenv("ASAN_OPTIONS", joined("verify_asan_link_order=0", variable("ASAN_OPTIONS")).c_str(), 1);
  std::optional<DryEnvironment> dry;
  if (options.dry) {
    dry.emplace(options);
  }
  RunFolder folder(options);
  folder.put_in_environment();

  Child child(dry ? dry->command(folder.path()) : options.command);
  child.wait();
  if (child.start_error() != 0) {
    print_message("cannot run " + trace::without_secrets(options.command.front()) + ": " +
                  std::strerror(child.start_error()) + ". Check its name and permissions.");
  } else if (!options.quiet && trace_files_in(folder.path()).empty() &&
             (!dry || child.has_succeeded())) {
    print_message(
        "no trace was written. Only a process that makes a CUDA context, and keeps LD_PRELOAD in "
        "its environment, leaves one.");
  }
  wait_for_collectors(folder.path(), child.pid());
  folder.finish(child.has_succeeded());
  dry.reset();
  child.end_likewise();
}

}  // namespace vramtap::tools::cli
