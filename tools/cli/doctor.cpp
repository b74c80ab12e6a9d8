// `vramtap doctor` traces a small job of its own, since only that shows what works on a machine.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>

#include "collector/card/nvml.h"
#include "tools/attribute/frameworks/pools.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/environment.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

constexpr size_t kProbeBytes = size_t{6} << 20;

class Checkup {
 public:
  void fine(const std::string& fact) { print_result("ok    " + printable(fact) + "\n"); }
  void limited(const std::string& fact, const std::string& remedy) { say("note  ", fact, remedy); }
  void broken(const std::string& fact, const std::string& remedy) {
    say("FAIL  ", fact, remedy);
    is_broken_ = true;
  }
  [[nodiscard]] bool is_broken() const { return is_broken_; }

 private:
  static void say(const char* label, const std::string& fact, const std::string& remedy) {
    const auto lines = [](const std::string& text) {
      return wrapped(printable(text), "      ", kPageWidth);
    };
    print_result(lines(fact).replace(0, 6, label) + lines(remedy));
  }

  bool is_broken_ = false;
};

// Its exit status, and all that it printed.
std::pair<int, std::string> output_of(const std::string& command) {
  std::string output;
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are constants
  std::FILE* pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
  for (int letter = 0; pipe != nullptr && (letter = std::fgetc(pipe)) != EOF;) {
    output += static_cast<char>(letter);
  }
  output.erase(output.find_last_not_of('\n') + 1);
  return {pipe != nullptr ? pclose(pipe) : -1, output};
}

void check_nvml(Checkup& checkup) {
  try {
    const card::Nvml nvml;
    for (const card::Nvml::Handle handle : nvml.devices()) {
      const pb::Card card = nvml.read_card(handle);
      const pb::Device device = nvml.describe(handle);
      checkup.fine(format("GPU {}: {}, {}.", device.index(), device.name(),
                          card.total() == 0 ? "whose memory NVML does not tell"
                                            : bytes_text(card.free()) + " of " +
                                                  bytes_text(card.total()) + " free"));
    }
  } catch (const std::runtime_error& error) {
    checkup.limited(
        format("NVML cannot be asked ({}), so footprints and other processes will be unknown.",
               error.what()),
        "It comes with the driver. In a container, add utility to NVIDIA_DRIVER_CAPABILITIES.");
  }
}

void check_trace(Checkup& checkup, const std::string& folder) {
  const Run run = load_run({folder}, Reading::kWhole);
  const Report report = build_report(run, {});
  const Devices devices = devices_of(report);
  if (!report.complete || devices.size() != 1 || devices[0]->allocated_peak() != kProbeBytes) {
    checkup.broken("A test job ran, but its allocation is not in its trace.",
                   "Something else stands between programs and the driver. Look at LD_PRELOAD and "
                   "/etc/ld.so.preload.");
    return;
  }
  checkup.fine("A test job was traced, and its allocation is exact.");
  if (devices[0]->sites.front().place->stack.frames.empty()) {
    checkup.limited("It has no stack.", "Unset VRAMTAP_STACKS, and see that /proc is mounted.");
  }
  if (devices[0]->figures.has_footprint()) {
    checkup.fine(format("NVML shows its footprint. A context costs {} here.",
                        bytes_text(devices[0]->overhead())));
  } else {
    checkup.limited(
        "NVML did not show it, so footprint and overhead will be unknown. The other figures stay "
        "exact.",
        "In a container on a driver before 535.113, use docker run --pid=host. WSL2 never shows "
        "it.");
  }
}

void check_tracing(Checkup& checkup) {
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "vramtap-doctor-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    checkup.broken("No temporary folder can be made for a test.",
                   "Set TMPDIR to a folder that you can write.");
    return;
  }
  setenv("VRAMTAP_DOCTOR", std::filesystem::read_symlink("/proc/self/exe").c_str(), 1);
  setenv("VRAMTAP_OUT", folder.c_str(), 1);
  const auto [status, output] =
      output_of(R"("$VRAMTAP_DOCTOR" run --quiet "$VRAMTAP_DOCTOR" doctor --probe)");
  if (status != 0) {
    checkup.broken("A test job cannot use CUDA: " + output,
                   "Check that nvidia-smi works, that a card has room, and CUDA_VISIBLE_DEVICES. A "
                   "container needs --gpus all. Traces from elsewhere can still be read here.");
  } else if (trace_files_in(folder).empty()) {
    checkup.broken("A test job ran and left no trace.",
                   output.empty() ? "Install vramtap again." : output);
  } else {
    check_trace(checkup, folder);
  }
  std::filesystem::remove_all(folder, ignored);
}

void check_python(Checkup& checkup) {
  const auto [status, output] = output_of(R"("${VRAMTAP_PYTHON:-python3}" -c '
import platform
print("Python", platform.python_version())
from importlib.metadata import distributions
found = {(str(one.metadata["Name"]).lower().split("-cuda")[0], one.version) for one in distributions()}
for one in sorted(found, key=str):
    print(*one)')");
  std::istringstream lines(output);
  for (std::string name, version; lines >> name >> version;) {
    std::pair<int, int> release;
    const auto* known = std::ranges::find(kCheckedVersions, name, &CheckedVersions::package);
    if (known == std::end(kCheckedVersions) ||
        std::sscanf(version.c_str(), "%d.%d", &release.first, &release.second) != 2) {
      continue;
    }
    if (release >= known->oldest && release <= known->newest) {
      checkup.fine(format("{} {} is supported.", name, version));
    } else {
      checkup.limited(format("{} {} has not been checked with this vramtap.", name, version),
                      "Try it: what cannot be seen is left out, and the report says so.");
    }
  }
}

}  // namespace

int doctor() {
  Checkup checkup;
  checkup.fine("vramtap " VRAMTAP_VERSION ", with " + library_path().string());
  check_nvml(checkup);
  check_tracing(checkup);
  check_python(checkup);
  if (access(".", W_OK) != 0) {
    checkup.limited("This folder cannot be written, and runs go here by default.",
                    "Give vramtap run -o DIR, or set VRAMTAP_OUT.");
  }
  print_result(checkup.is_broken() ? "\nJobs cannot be traced here.\n"
                                   : "\nReady: vramtap run python train.py\n");
  return checkup.is_broken() ? kFailed : 0;
}

int probe() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto call = [&](const char* name, auto... arguments) {
    void* function = driver != nullptr ? dlsym(driver, name) : nullptr;
    const int result =
        function != nullptr
            ? reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...)
            : -1;
    if (result != 0) {
      print_result(driver != nullptr
                       ? format("{} gave CUDA error {}.", name, result)
                       : "there is no libcuda.so.1, which comes with NVIDIA's driver.");
    }
    return result == 0;
  };
  void* context = nullptr;
  uint64_t address = 0;
  return call("cuInit", 0U) && call("cuDevicePrimaryCtxRetain", &context, 0) &&
                 call("cuCtxSetCurrent", context) && call("cuMemAlloc_v2", &address, kProbeBytes)
             ? 0
             : kFailed;
}

}  // namespace vramtap::tools::cli
