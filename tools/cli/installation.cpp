#include <stdexcept>

#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/environment.h"

namespace vramtap::tools::cli {

std::filesystem::path library_path() {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  std::filesystem::path library = self.parent_path().parent_path() / "lib/libvramtap.so";
  if (!std::filesystem::exists(library)) {
    throw std::runtime_error(library.string() +
                             " is missing. Keep the bin and lib folders of an installation "
                             "together; to have vramtap on your PATH, link to it.");
  }
  return library;
}

bool can_be_preloaded_by_path(const std::filesystem::path& library) {
  return library.string().find_first_of(" :") == std::string::npos;
}

void preload(const std::filesystem::path& library) {
  std::string entry = library.string();
  if (!can_be_preloaded_by_path(library)) {
    if (entry.find_first_of(":;") != std::string::npos) {
      throw std::runtime_error("the loader cannot use " + entry +
                               ", since the path has a colon. Move the installation.");
    }
    setenv("LD_LIBRARY_PATH", joined(variable("LD_LIBRARY_PATH"), library.parent_path()).c_str(),
           1);
    entry = library.filename();
  }
  // Last: a sanitizer's runtime insists on being first.
  const std::string others = variable("LD_PRELOAD");
  if (others.find(library.filename()) == std::string::npos) {
    setenv("LD_PRELOAD", joined(others, entry).c_str(), 1);
  }
}

int lib() {
  const std::filesystem::path library = library_path();
  if (!can_be_preloaded_by_path(library)) {
    print_message(
        "LD_PRELOAD cannot hold a path with a space or a colon. Use vramtap run, or preload a "
        "symbolic link to the library.");
  }
  print_result(library.string() + "\n");
  return 0;
}

}  // namespace vramtap::tools::cli
