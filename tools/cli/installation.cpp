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
