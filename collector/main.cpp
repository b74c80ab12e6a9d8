// vramtap-collector RUN_FOLDER. libvramtap.so starts one for each process that uses CUDA, with the
// descriptors that proto/ring/layout.h names.
#include <fcntl.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>
#include <csignal>

#include "collector/drain.h"
#include "collector/job_stderr.h"
#include "collector/report_printer.h"
#include "proto/ring/printable.h"
#include "proto/ring/switch.h"
#include "proto/trace/size.h"

namespace vramtap::collector {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kDefaultMaxBytes = uint64_t{1} << 30;
constexpr int kBadUsage = 2;

struct PrintableMessage : spdlog::custom_flag_formatter {
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    append_printable({message.payload.data(), message.payload.size()},
                     [&](std::string_view part) { out.append(part); });
  }
  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<PrintableMessage>();
  }
};

void set_up_process() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("vramtap"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<PrintableMessage>('*').set_pattern("vramtap: %*");
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(read_switch("VRAMTAP_DEBUG") == Switch::kOn ? spdlog::level::debug
                                                                : spdlog::level::info);
  // A scheduler sends these to every process of a job. The collector must keep going until its job
  // ends.
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ}) {
    std::signal(number, SIG_IGN);
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // elfutils would ask a server for the debug information of every library.
  unsetenv("DEBUGINFOD_URLS");
}

struct Ring {
  ring::Header* header = nullptr;
  uint64_t slot_count = 0;
};

Ring map_ring() {
  const File file(ring::kRingDescriptor);
  struct stat status{};
  if (fstat(file.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) < ring::bytes_for_ring(1)) {
    return {};
  }
  const auto bytes = static_cast<size_t>(status.st_size);
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  const uint64_t slots = (bytes - sizeof(ring::Header)) / sizeof(ring::Slot);
  auto* header = static_cast<ring::Header*>(pages);
  if (pages == MAP_FAILED || header->magic != ring::kMagic || header->slot_count != slots ||
      !std::has_single_bit(slots)) {
    return {};
  }
  return {header, slots};
}

uint64_t max_bytes() {
  const char* given = std::getenv("VRAMTAP_MAX_SIZE");
  try {
    return given != nullptr && *given != '\0' ? parse_size(given) : kDefaultMaxBytes;
  } catch (const std::invalid_argument& error) {
    spdlog::warn("VRAMTAP_MAX_SIZE: {} Using 1GiB.", error.what());
    return kDefaultMaxBytes;
  }
}

// Exits without running destructors, which would wait for ever for a thread stuck in NVML or in a
// file.
[[noreturn]] void finish(ring::Header& header, int status) {
  ring::store_and_wake(header.collector, ring::CollectorState::kFinished);
  std::_Exit(status);
}

[[noreturn]] void collect(const Ring& shared, const char* folder) {
  ring::Header& header = *shared.header;
  // An exiting job waits only for a collector that shows signs of life.
  std::thread([&header] {
    for (;; std::this_thread::sleep_for(100ms)) {
      ++header.heartbeat;
    }
  }).detach();

  fcntl(ring::kProcessDescriptor, F_SETFD, FD_CLOEXEC);
  const Job job(header, File(ring::kProcessDescriptor));
  const pb::Process process = job.describe();
  DiskThread disk;
  std::optional<trace::Writer> writer;
  try {
    writer.emplace(folder, process, std::bind_front(&DiskThread::add, &disk));
  } catch (const trace::Error& error) {
    spdlog::error("{}. The job goes on untraced; set VRAMTAP_OUT to a folder that can be written.",
                  error.what());
    finish(header, 1);
  }
  writer->path().string().copy(header.trace_path, sizeof header.trace_path - 1);
  if (read_switch("VRAMTAP_QUIET") == Switch::kMisspelt) {
    spdlog::warn("VRAMTAP_QUIET{}", kSwitchWords);
  }
  Recorder recorder(*writer, disk, max_bytes());
  ReportPrinter report_printer(writer->path(), process);
  Drain drain(header, shared.slot_count, job, recorder, report_printer);
  if (header.stderr_is_own_pipe) {
    release_stderr();
  }
  auto state = ring::CollectorState::kStarting;
  if (!header.collector.compare_exchange_strong(state, ring::CollectorState::kRunning)) {
    unlink(writer->path().c_str());  // the job has stopped waiting, and has said so
    finish(header, 1);
  }
  ring::store_and_wake(header.collector, ring::CollectorState::kRunning);

  try {
    report_printer.print_summary(drain.run());
  } catch (const std::exception& error) {
    const ScopedJobStderr borrowed;
    spdlog::error("{}. The job goes on, and its trace ends here; make room, or set VRAMTAP_OUT.",
                  error.what());
    finish(header, 1);
  }
  finish(header, 0);
}

}  // namespace
}  // namespace vramtap::collector

int main(int count, char** arguments) {
  using namespace vramtap::collector;
  set_up_process();
  const Ring shared = count == 2 ? map_ring() : Ring{};
  if (shared.header == nullptr) {
    spdlog::error(
        "the collector is started by the libvramtap.so of its own installation, not by hand. "
        "Use: vramtap run COMMAND");
    return kBadUsage;
  }
  try {
    collect(shared, arguments[1]);
  } catch (const std::exception& error) {
    spdlog::error(
        "the collector cannot start: {}. The job goes on untraced; check its limits on "
        "memory and threads with ulimit -a.",
        error.what());
    unlink(shared.header->trace_path);
    finish(*shared.header, 1);
  }
}
