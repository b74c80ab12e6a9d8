#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/cli/installation.h"

namespace vramtap::cli {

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

}  // namespace vramtap::cli
