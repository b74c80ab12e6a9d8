#include "collector/card/holders.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "proto/ring/run_folder.h"
#include "proto/trace/secrets.h"

namespace vramtap::card {
namespace {

std::string contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// NVML reports pids of the machine's initial pid namespace, whose inode number is fixed. In any
// other namespace the pid may belong to an unrelated process, so it is trusted only if that process
// has the driver loaded.
bool is_the_same_process(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/ns/pid", ignored) == "pid:[4026531836]" ||
         contents(folder / "maps").find("/libcuda.so") != std::string::npos;
}

}  // namespace

void identify(pb::Holder& holder) {
  const std::filesystem::path folder = "/proc/" + std::to_string(holder.pid());
  const std::string line = contents(folder / "cmdline");
  if (line.empty() || !is_the_same_process(folder)) {
    return;
  }
  std::vector<std::string> command;
  for (size_t at = 0; at < line.size(); at = std::min(line.find('\0', at), line.size()) + 1) {
    command.emplace_back(line.c_str() + at);
  }
  command = trace::without_secrets(command);
  std::vector<const char*> words(command.size());
  std::ranges::transform(command, words.begin(), &std::string::c_str);
  // A process that has set its own title has all its arguments in the first word.
  const std::string_view first = words.front();
  const std::string program(file_name(first.substr(0, first.find(' '))));
  const std::string_view script = program_name(words);
  const bool has_script = script != file_name(first);
  const bool is_file = has_script && line.find(std::string(script) + ".py") != std::string::npos;
  holder.set_name(program + (has_script ? " " + std::string(script) : "") + (is_file ? ".py" : ""));

  // Having pid 1 as parent is not enough: that is also true of a service, and of a script started
  // by a container's command.
  holder.set_orphan(program.starts_with("python") &&
                    getsid(static_cast<pid_t>(holder.pid())) != 1 &&
                    contents(folder / "status").find("\nPPid:\t1\n") != std::string::npos);
}

}  // namespace vramtap::card
