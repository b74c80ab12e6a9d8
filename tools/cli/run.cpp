#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <set>
#include <stdexcept>
#include <thread>

#include "proto/ring/run_folder.h"
#include "proto/ring/switch.h"
#include "proto/trace/secrets.h"
#include "proto/trace/size.h"
#include "tools/cli/child.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/dry_environment.h"
#include "tools/cli/environment.h"
#include "tools/cli/run_folder.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kCollectorLimit = 90s;
constexpr auto kReportLimit = 90s;
// A launcher that ends because a worker has run out of memory takes less than this, as a rule. Its
// summary has the verdict, which should not come twice.
constexpr auto kVerdictDelay = 5s;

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

// Prints on stderr from a child, so that whatever befalls the report, the command's status is
// passed on. With `verdict`, it prints that of the first trace that has one.
pid_t start_report(const std::vector<std::string>& traces, bool verdict) {
  const pid_t child = fork();
  if (child < 0) {
    print_message(format("cannot start a report: {}. Read the traces with: vramtap report {}",
                         std::strerror(errno),
                         shell_word(fs::path(traces[0]).parent_path().string())));
  }
  if (child != 0) {
    return child;
  }
  // Ctrl-C ends it, and so does a time limit, since stderr may be a full pipe that nobody reads.
  sigset_t ending;
  sigemptyset(&ending);
  sigaddset(&ending, SIGINT);
  sigaddset(&ending, SIGALRM);
  sigprocmask(SIG_UNBLOCK, &ending, nullptr);
  std::signal(SIGALRM, SIG_DFL);
  alarm(kReportLimit.count());
  dup2(STDERR_FILENO, STDOUT_FILENO);
  ReportOptions options;
  options.verdict = verdict;
  options.brief = !verdict;
  try {
    if (!verdict) {
      options.runs = traces;
      _exit(report(options));
    }
    for (const std::string& trace : traces) {
      options.runs = {trace};
      if (report(options) != kNothingToJudge) {
        _exit(0);
      }
    }
  } catch (const std::exception& error) {
    print_message(error.what());
    _exit(kBadInput);
  }
  _exit(kNothingToJudge);
}

// Prints one summary for the command's processes: see kSummaryListVariable. It has only those, and
// not the whole folder, which other tasks of a launcher may share.
class SummaryPrinter {
 public:
  // Sets the variable for the command, after VRAMTAP_OUT has been set.
  SummaryPrinter() {
    unsetenv(kSummaryListVariable);
    if (read_switch("VRAMTAP_QUIET") == Switch::kOn) {
      return;
    }
    const File made(memfd_create(summary_list_name().c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
    // It must not take the place of a closed stderr.
    list_ = File(fcntl(made.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (list_.is_open()) {
      setenv(kSummaryListVariable, format("/proc/{}/fd/{}", getpid(), list_.get()).c_str(), 1);
    }
  }

  // A command may go on for hours, or hang, after a worker has run out of memory. So the first such
  // worker is explained without waiting for the summary.
  void explain_oom() {
    reap_verdict(WNOHANG);
    read_list();
    if (verdict_given_ || verdict_child_ != 0 || unexplained_.empty()) {
      return;
    }
    if (std::chrono::steady_clock::now() >= verdict_due_) {
      verdict_child_ = std::max(start_report(std::exchange(unexplained_, {}), true), 0);
    }
  }

  void print(const fs::path& folder) {
    fcntl(list_.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW);
    read_list();
    reap_verdict(0);
    std::erase_if(traces_,
                  [](const std::string& trace) { return access(trace.c_str(), F_OK) != 0; });
    const auto running = std::ranges::count_if(traces_, [&](const std::string& trace) {
      return !ended_.contains(trace) &&
             trace::is_being_written(File(open(trace.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
    });
    int status = 0;
    if (!ended_.empty() && !traces_.empty()) {
      if (const pid_t child = start_report(traces_, false); child > 0) {
        waitpid(child, &status, 0);
      }
    }
    if (!WIFSIGNALED(status) && running == 0) {
      return;
    }
    if (pollfd output{.fd = STDERR_FILENO, .events = POLLOUT}; poll(&output, 1, 1000) == 0) {
      return;  // a message would block
    }
    const std::string command = "vramtap report " + shell_word(folder.string());
    if (WIFSIGNALED(status)) {
      print_message(format("the summary was ended by signal {}. Read the traces with: {}",
                           WTERMSIG(status), command));
    }
    if (running != 0) {
      print_message(format("{} still running. For the final figures, run later: {}",
                           count_text(running, "traced process is", "traced processes are"),
                           command));
    }
  }

 private:
  void read_list() {
    char buffer[16384];
    for (ssize_t size = 0; (size = read(list_.get(), buffer, sizeof buffer)) > 0;) {
      unread_.append(buffer, size);
    }
    size_t start = 0;
    for (size_t end = 0; (end = unread_.find('\0', start + 1)) != std::string::npos;
         start = end + 1) {
      add(static_cast<ListEntry>(unread_[start]), unread_.substr(start + 1, end - start - 1));
    }
    unread_.erase(0, start);
  }

  void add(ListEntry entry, const std::string& trace) {
    switch (entry) {
      case ListEntry::kStarted:
        traces_.push_back(trace);
        break;
      case ListEntry::kWantsSummary:
        ended_.insert(trace);
        break;
      case ListEntry::kWantsVerdict:
        if (unexplained_.empty()) {
          verdict_due_ = std::chrono::steady_clock::now() + kVerdictDelay;
        }
        unexplained_.push_back(trace);
        break;
    }
  }

  void reap_verdict(int options) {
    if (int status = 0; verdict_child_ != 0 && waitpid(verdict_child_, &status, options) != 0) {
      verdict_child_ = 0;
      verdict_given_ = !WIFEXITED(status) || WEXITSTATUS(status) != kNothingToJudge;
    }
  }

  File list_;
  std::string unread_;  // the start of an entry
  std::vector<std::string> traces_;
  std::set<std::string> ended_;  // those that have left their summary to this process
  std::vector<std::string> unexplained_;
  std::chrono::steady_clock::time_point verdict_due_;
  pid_t verdict_child_ = 0;
  bool verdict_given_ = false;
};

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
  SummaryPrinter summary;

  Child child(dry ? dry->command(folder.path()) : options.command);
  child.wait([&] { summary.explain_oom(); });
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
  summary.print(folder.path());
  dry.reset();
  child.end_likewise();
}

}  // namespace vramtap::tools::cli
