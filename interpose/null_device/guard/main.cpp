// vramtap-guard runs a command so that its changes to files are seen only by itself.
//
//   guard ── fork, fork ──▶ tracer
//     └───── seccomp filter, exec ──▶ command, in the same pid
//
// It guards against accidents. It is no sandbox for a job that means harm.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "interpose/null_device/guard/files.h"
#include "interpose/null_device/guard/filter.h"
#include "interpose/null_device/guard/summary.h"
#include "interpose/null_device/guard/tracer.h"

namespace vramtap::guard {
namespace {

constexpr int kCannotProtect = 2;
constexpr std::string_view kLastResort = "--write / runs without protection.";

struct Options {
  KeptPaths kept;
  bool is_quiet = false;
  char** command = nullptr;
  std::string working_folder;
  std::vector<struct stat> outputs;
};

struct SetupFailed {};  // and the reason has been printed

auto set_up(const std::string& problem, std::string_view remedy, auto step) {
  try {
    return step();
  } catch (const std::system_error& error) {
    say(problem + ": " + error.code().message() + ". " + std::string(remedy));
    throw SetupFailed{};
  }
}

std::string without_symlinks(const std::string& path) {
  const std::filesystem::path result =
      set_up("cannot use " + path, "Check the path and its permissions.",
             [&] { return std::filesystem::weakly_canonical(std::filesystem::absolute(path)); });
  return result.has_filename() ? result : result.parent_path();
}

Options parse_options(char** words) {
  Options options;
  for (; *words != nullptr && options.command == nullptr; ++words) {
    const std::string_view word = *words;
    const bool has_value = words[1] != nullptr && words[1][0] != '\0';
    if (word == "--quiet") {
      options.is_quiet = true;
    } else if (word == "--write" && has_value) {
      options.kept.add_writable(without_symlinks(*++words));
    } else if (word == "--traces" && has_value) {
      options.kept.set_run_folder(without_symlinks(*++words));
    } else if (word == "--downloads" && has_value) {
      options.kept.add_downloads(without_symlinks(*++words));
    } else if (word == "--" && words[1] != nullptr) {
      options.command = words + 1;
    } else {
      break;
    }
  }
  if (options.command == nullptr) {
    say("usage: vramtap-guard [--write DIR]... [--downloads DIR]... [--traces DIR] [--quiet] "
        "-- COMMAND...");
    throw SetupFailed{};
  }
  options.working_folder = link_target("/proc/self/cwd");
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) {
    if (struct stat status{}; fstat(output, &status) == 0) {
      options.outputs.push_back(status);
    }
  }
  return options;
}

void point_at_null(int descriptor) {
  const int null = open("/dev/null", O_RDWR);
  if (null != descriptor) {
    dup2(null, descriptor);
    close(null);
  }
}

// Whoever reads a pipe of the job's must not be kept waiting by the tracer.
void let_go_of_descriptors() {
  for (const auto& [name, type] : types_by_name("/proc/self/fd")) {
    if (const int descriptor = std::stoi(name); descriptor > STDERR_FILENO) {
      close(descriptor);
    }
  }
  point_at_null(STDIN_FILENO);
  point_at_null(STDOUT_FILENO);
  if (fcntl(STDERR_FILENO, F_GETFD) < 0) {
    point_at_null(STDERR_FILENO);
  }
}

// Each side of the channel sends a pid when it is ready, and closes it if it fails.
void send_ready(int channel) {
  const pid_t self = getpid();
  send(channel, &self, sizeof self, MSG_NOSIGNAL);
}

pid_t await_ready(int channel) {
  pid_t other = 0;
  if (recv(channel, &other, sizeof other, MSG_WAITALL) != sizeof other) {
    throw SetupFailed{};
  }
  return other;
}

void run_tracer(Options& options, int channel) {
  // A scheduler signals every process of a job, which needs its tracer in order to end well.
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ}) {
    std::signal(signal, SIG_IGN);
  }
  std::signal(SIGCHLD, SIG_DFL);
  umask(0);  // modes are copied from the job's files
  const char* variable = std::getenv("TMPDIR");
  const std::string temp_folder = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  Overlay overlay = set_up("a dry run cannot make its scratch folder in " + temp_folder,
                           "Set TMPDIR to a folder that you can write to.", [&] {
                             return Overlay(std::filesystem::canonical(temp_folder), options.kept);
                           });
  Rules rules(overlay, options.kept, options.outputs);

  send_ready(channel);
  const pid_t command = await_ready(channel);
  Tracer tracer =
      set_up("a dry run cannot protect your files, because ptrace is refused",
             "Run it outside any debugger or other dry run, or allow ptrace (in Docker, --cap-add "
             "SYS_PTRACE). " +
                 std::string(kLastResort),
             [&] { return Tracer(command, rules); });
  send_ready(channel);
  close(channel);
  let_go_of_descriptors();

  tracer.follow_command();
  if (!options.is_quiet) {
    say_what_is_discarded(overlay, options.working_folder);
  }
  if (!tracer.has_survivors()) {
    overlay.discard();
  }
  point_at_null(STDERR_FILENO);
  tracer.finish();
}

void protect(Options& options) {
  const std::string problem = "a dry run cannot protect your files";
  int ends[2];
  pid_t intermediate = 0;
  set_up(problem, "Raise the limits on processes and open files.", [&] {
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    intermediate = checked(fork());
    // The tracer is no child of the command, whose wait() would wait for it.
    if (intermediate == 0 && (setsid() < 0 || checked(fork()) != 0)) {
      _exit(0);
    }
  });
  if (intermediate == 0) {
    close(ends[0]);
    run_tracer(options, ends[1]);
    _exit(0);
  }
  close(ends[1]);
  const OpenFile channel(ends[0]);
  waitpid(intermediate, nullptr, 0);
  const long tracer = await_ready(channel.number());
  prctl(PR_SET_PTRACER, tracer);  // Yama otherwise allows only an ancestor to trace
  send_ready(channel.number());
  await_ready(channel.number());

  // The kernel would write a core file into the real working folder.
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = 0;
  setrlimit(RLIMIT_CORE, &core);
  set_up(problem + ", because seccomp filters are refused", kLastResort, install_filter);
}

int run(char** words) {
  Options options = parse_options(words);
  if (!options.kept.is_writable("/")) {
    protect(options);
  }
  execvp(options.command[0], options.command);
  const int error = errno;
  say(std::string("cannot run ") + options.command[0] + ": " + std::strerror(error) +
      ". Check its name and permissions.");
  return error == ENOENT ? 127 : 126;  // as a shell does
}

}  // namespace
}  // namespace vramtap::guard

int main(int /*count*/, char** words) {
  try {
    return vramtap::guard::run(words + 1);
  } catch (const vramtap::guard::SetupFailed&) {
    return vramtap::guard::kCannotProtect;
  } catch (const std::exception& error) {
    vramtap::guard::say(std::string("the protection of a dry run has failed: ") + error.what());
    return vramtap::guard::kCannotProtect;
  }
}
