#include "collector/job.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <functional>
#include <sstream>
#include <vector>

#include "proto/trace/rank.h"
#include "proto/trace/secrets.h"

namespace vramtap::collector {
namespace {

constexpr long kPidfdOpen = 434;  // headers before Linux 5.3, as the wheel's are, lack its name

// Only these are recorded. The whole environment holds tokens, and traces get sent around.
constexpr const char* kKeptVariables[] = {"LOCAL_RANK",
                                          "NODE_RANK",
                                          "WORLD_SIZE",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "PMI_SIZE",
                                          "SLURM_STEP_NUM_TASKS",
                                          "SLURM_JOB_ID",
                                          "SLURM_STEP_ID",
                                          "CUDA_VISIBLE_DEVICES",
                                          "PYTORCH_ALLOC_CONF",
                                          "PYTORCH_CUDA_ALLOC_CONF",
                                          "PYTORCH_NO_CUDA_MEMORY_CACHING",
                                          "XLA_PYTHON_CLIENT_MEM_FRACTION",
                                          "XLA_CLIENT_MEM_FRACTION",
                                          "VRAMTAP_DRY_CARD",
                                          "VRAMTAP_LIMIT",
                                          "VRAMTAP_SPILL",
                                          "VRAMTAP_TASK"};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);) {
    words.push_back(word);
  }
  return words;
}

// Returns a field of /proc/PID/stat, numbered as in proc(5). The second field is the name, which
// may hold spaces and brackets.
std::string stat_field(const std::string& stat, size_t number) {
  const std::vector<std::string> fields = split(stat.substr(stat.rfind(')') + 1), ' ');
  return number - 2 < fields.size() ? fields[number - 2] : "";
}

pb::End end_from_status(int status) {
  pb::End end;
  end.set_how(WIFSIGNALED(status) ? pb::End::SIGNAL : pb::End::EXIT);
  end.set_code(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
  return end;
}

}  // namespace

Job::Job(const ring::Header& header, File folder)
    : header_(header),
      pid_(header.pid),
      ring_name_(header.name, strnlen(header.name, sizeof header.name)),
      folder_(std::move(folder)),
      pidfd_(static_cast<int>(syscall(kPidfdOpen, pid_, 0))),
      has_proc_(read("stat").has_value()) {
  const auto page = static_cast<uint64_t>(getpagesize());
  const uint64_t mapped = (ring::bytes_for_ring(header.slot_count) + page - 1) / page * page;
  ring_link_ = fmt::format("map_files/{:x}-{:x}", header.job_address, header.job_address + mapped);
}

std::optional<std::string> Job::read(const char* name) const {
  const File file(openat(folder_.get(), name, O_RDONLY | O_CLOEXEC));
  std::string text;
  char buffer[16384];
  ssize_t count = 0;
  while ((count = ::read(file.get(), buffer, sizeof buffer)) > 0) {
    text.append(buffer, count);
  }
  return count == 0 ? std::optional(text) : std::nullopt;
}

std::string Job::read_link(const std::string& name) const {
  char target[4096];
  const ssize_t size = readlinkat(folder_.get(), name.c_str(), target, sizeof target);
  return {target, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// Returns "task/TID/" for a thread that is still running.
std::string Job::live_thread() const {
  std::error_code error;
  const std::string threads = fmt::format("/proc/self/fd/{}/task", folder_.get());
  for (std::filesystem::directory_iterator entry(threads, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::string folder = "task/" + entry->path().filename().string() + "/";
        !read_link(folder + "exe").empty()) {
      return folder;
    }
  }
  return "";
}

pb::Process Job::describe() const {
  pb::Process process;
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  process.set_host(host);
  process.set_pid(pid_);
  process.set_parent(header_.parent);
  // The first thread's files are empty once it has ended.
  const std::string thread = live_thread();
  for (const std::string& word : split(read((thread + "cmdline").c_str()).value_or(""), '\0')) {
    process.add_command(word);
  }
  // A process that sets its title, as Ray's workers do, pads it with zeros.
  if (process.command_size() > 2 &&
      std::all_of(process.command().begin() + 1, process.command().end(),
                  std::mem_fn(&std::string::empty))) {
    process.mutable_command()->DeleteSubrange(1, process.command_size() - 1);
  }
  trace::remove_secrets(process);
  process.set_executable(read_link(thread + "exe"));
  process.set_directory(read_link(thread + "cwd"));
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  process.set_start_unix_us(std::chrono::duration_cast<std::chrono::microseconds>(now).count() -
                            (ring::now_ns() - header_.start_ns) / 1000);
  process.set_vramtap_version(VRAMTAP_VERSION);
  process.set_start_monotonic_us(header_.start_ns / 1000);
  process.set_birth(stat_field(read("stat").value_or(""), 22));

  // The collector has the environment that the job had at its first use of CUDA.
  if (const std::optional<int> rank = trace::rank_in_environment().number) {
    process.set_rank(*rank);
  }
  for (const char* name : kKeptVariables) {
    // In an interactive shell this says how many tasks there may be, although the shell starts
    // none.
    const bool misleads = std::string_view(name) == "SLURM_STEP_NUM_TASKS" &&
                          std::getenv("SLURM_PTY_PORT") != nullptr;
    if (const char* value = std::getenv(name); value != nullptr && !misleads) {
      pb::Variable& variable = *process.add_variables();
      variable.set_name(name);
      variable.set_value(value);
    }
  }
  return process;
}

// This is how an exec is detected: it keeps the pid, but unmaps the ring.
bool Job::has_unmapped_ring() const {
  if (read_link(ring_link_).find(ring_name_) != std::string::npos) {
    return false;
  }
  // A dying process has an empty map, and one that dies during the read gives half a map. So the
  // ring must be missing from two reads.
  const auto lacks_ring = [&] {
    const std::string map = read("maps").value_or("");
    return !map.empty() && map.find(ring_name_) == std::string::npos;
  };
  if (!lacks_ring()) {
    return false;
  }
  return lacks_ring();
}

// From Linux 6.15 a pidfd keeps the status of a process that its parent has reaped.
pb::End Job::end_from_kernel() const {
  struct PidfdInfo {
    uint64_t mask;
    uint64_t cgroup;
    uint32_t ids[11];
    int32_t exit_status;
  };
  constexpr uint64_t kExitInfo = 1 << 3;
  PidfdInfo info{.mask = kExitInfo};
  const bool known =
      ioctl(pidfd_.get(), _IOWR(0xff, 11, PidfdInfo), &info) == 0 && (info.mask & kExitInfo) != 0;
  return known ? end_from_status(info.exit_status) : pb::End{};
}

std::optional<pb::End> Job::check_for_end() const {
  const std::optional<std::string> stat = read("stat");
  if (!stat) {
    pollfd exited{.fd = pidfd_.get(), .events = POLLIN};
    const bool is_gone = pidfd_.is_open() ? poll(&exited, 1, 0) > 0
                                          : has_proc_ || (kill(pid_, 0) != 0 && errno == ESRCH);
    return is_gone ? std::optional(end_from_kernel()) : std::nullopt;
  }
  const auto field = [&](size_t number) { return stat_field(*stat, number); };
  // The first thread is also a zombie when it has ended and other threads still run, so check the
  // thread count.
  if ((field(3) == "Z" || field(3) == "X") && trace::read_count(field(20)).value_or(0) <= 1) {
    const std::string last = field(52);
    const int status = trace::read_count(last.substr(0, last.find('\n'))).value_or(0);
    // The status also reads as 0 without permission to see it. A normal exit is reported through
    // the ring, so 0 is taken as unknown.
    return status != 0 ? end_from_status(status) : pb::End{};
  }
  if (has_unmapped_ring()) {
    pb::End end;
    end.set_how(pb::End::EXEC);
    return end;
  }
  return std::nullopt;
}

}  // namespace vramtap::collector
