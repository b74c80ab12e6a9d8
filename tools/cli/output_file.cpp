#include "tools/cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>
#include <stdexcept>
#include <utility>

#include "tools/cli/console.h"
#include "tools/cli/signals.h"

namespace vramtap::tools::cli {
namespace {

// A command writes only one file. The name is static, so that a signal handler can always read it.
char draft_to_remove[4096];

void remove_draft_and_end(int number) {
  unlink(draft_to_remove);
  std::signal(number, SIG_DFL);
  raise(number);
}

std::FILE* open_draft(const std::filesystem::path& draft, const std::filesystem::path& target) {
  draft.string().copy(draft_to_remove, sizeof draft_to_remove - 1);
  const sigset_t ending = ending_signals();
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&ending, number) == 1 && std::signal(number, remove_draft_and_end) == SIG_IGN) {
      std::signal(number, SIG_IGN);
    }
  }
  // It takes the place of the target, so it may never be open to more people than that is.
  struct stat old{};
  const bool replaces = stat(target.c_str(), &old) == 0;
  const int file =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (file >= 0 && replaces) {
    const bool keeps_group = fchown(file, old.st_uid, old.st_gid) == 0 ||
                             fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
    fchmod(file, old.st_mode & (keeps_group ? 0777 : 0707));
  }
  return file >= 0 ? fdopen(file, "wb") : nullptr;
}

}  // namespace

OutputFile::OutputFile(const std::string& name) : name_(name) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  target_ = fs::weakly_canonical(name, ignored);
  if (name.empty() || fs::is_directory(name, ignored) || target_.extension() == ".vtrace") {
    throw std::invalid_argument("'" + name + "' is " +
                                (name.empty() ? "no name" : "a folder or a trace") +
                                ". Give the name of the file to write.");
  }
  if (name == "-") {
    file_ = fdopen(dup(STDOUT_FILENO), "wb");
  } else if (name.starts_with("/dev/std") || fs::is_other(name, ignored)) {
    file_ = std::fopen(name.c_str(), "ab");
  } else {
    // The name is random, because SIGKILL leaves a draft behind and a container reuses its pids.
    draft_ = target_.parent_path() / (".vramtap-draft-" + std::to_string(std::random_device()()));
    file_ = open_draft(draft_, target_);
  }
  if (file_ == nullptr) {
    fail();
  }
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) {
    std::fclose(file_);
  }
  if (!draft_.empty()) {
    std::remove(draft_.c_str());
  }
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) {
    fail();
  }
}

void OutputFile::finish() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0 ||
      (!draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0)) {
    fail();
  }
  if (!std::exchange(draft_, {}).empty()) {
    print_message("wrote " + name_);
  }
}

void OutputFile::fail() const {
  throw std::runtime_error("cannot write " + name_ + ": " + std::strerror(errno) +
                           ". Choose a folder that exists, is yours and has room.");
}

}  // namespace vramtap::tools::cli
