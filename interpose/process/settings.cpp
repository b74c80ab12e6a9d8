#include "interpose/process/settings.h"

#include <fcntl.h>

#include <cstdlib>
#include <cstring>

#include "interpose/loader/exports.h"
#include "interpose/process/system.h"
#include "proto/ring/layout.h"
#include "proto/ring/run_folder.h"
#include "proto/ring/size.h"
#include "proto/ring/switch.h"

namespace vramtap::interpose {
namespace {

constinit Settings loaded;

void append_absolute(Path& path, std::string_view name) {
  char here[4096];
  if (!name.starts_with('/') && system_call(SYS_getcwd, here, sizeof here) > 0) {
    path << here << (name.empty() ? "" : "/");
  }
  path << name;
}

Path default_folder_for_this_command() {
  constexpr size_t kWords = 16;
  char line[4096] = {};
  const Descriptor file = Descriptor::open("/proc/self/cmdline");
  const long size = system_call(SYS_read, file.number(), line, sizeof line - 1);
  const char* words[kWords];
  size_t count = 0;
  for (const char* word = line; word - line < size && count < kWords;
       word += std::strlen(word) + 1) {
    words[count++] = word;
  }
  Path here;
  append_absolute(here, "");
  return default_run_folder(here.view().empty() ? "." : here.view(), {words, count});
}

void choose_run_folder() {
  const char* variable = std::getenv("VRAMTAP_OUT");
  std::string_view given = variable != nullptr ? variable : "";
  if (given.starts_with('/')) {
    given.remove_suffix(given.size() > 2 && given.ends_with(kChosenFolderMark) ? 2 : 0);
    loaded.run_folder << given;
    return;
  }
  // An env file, unlike a shell, does not expand a ~.
  if (const char* home = std::getenv("HOME"); home != nullptr && given.starts_with("~/")) {
    loaded.run_folder << home << variable + 1;
  } else if (!given.empty()) {
    append_absolute(loaded.run_folder, given == "." ? "" : given);
  } else {
    loaded.run_folder = default_folder_for_this_command();
  }
  Path passed_on = loaded.run_folder;
  passed_on << (given.empty() ? kChosenFolderMark : "");
  // bash defines a setenv of its own, which does not work before its main has run.
  if (auto* set = reinterpret_cast<decltype(&setenv)>(find_next_in_startup_set("setenv"))) {
    set("VRAMTAP_OUT", passed_on.c_str(), 1);
  }
}

void choose_stacks() {
  const char* given = std::getenv("VRAMTAP_STACKS");
  const std::string_view word = given == nullptr ? "" : given;
  loaded.walks_always = read_switch("VRAMTAP_DEBUG_WALK") == Switch::kOn;
  if (word == "python") {
    loaded.stacks = Stacks::kPython;
  } else if (word == "none") {
    loaded.stacks = Stacks::kNone;
  } else {
    loaded.stacks_misspelt = !word.empty() && word != "all";
  }
}

void choose_retainers() {
  const Switch retainers = read_switch("VRAMTAP_RETAINERS", Switch::kOn);
  loaded.finds_retainers = retainers == Switch::kOn;
  loaded.retainers_misspelt = retainers == Switch::kMisspelt;
}

void choose_uses() {
  const Switch uses = read_switch("VRAMTAP_USES", Switch::kOn);
  // Valgrind would report each read of the padding in a kernel's arguments.
  loaded.watches_uses = uses == Switch::kOn && !loaded.is_under_valgrind;
  loaded.uses_misspelt = uses == Switch::kMisspelt;
}

void choose_policy() {
  if (const char* given = std::getenv("VRAMTAP_LIMIT"); given != nullptr && *given != '\0') {
    const ParsedSize limit = read_capacity(given);
    loaded.limit = limit.bytes;
    loaded.limit_error = limit.error;
  }
  const Switch spill = read_switch("VRAMTAP_SPILL");
  loaded.spills = spill == Switch::kOn;
  loaded.spill_misspelt = spill == Switch::kMisspelt;
}

void find_private_folder() {
  // Resolves symbolic links, because the collector lies beside the real file.
  char real[4096];
  const char* path = realpath(own_path(), real) != nullptr ? real : own_path();
  append_absolute(loaded.private_folder, folder_name(path));
  loaded.private_folder << "/vramtap";
}

[[gnu::noinline]] void read_settings() {
  const KeepErrno keep;
  loaded.start_ns = ring::now_ns();
  note_stderr_at_start();
  choose_run_folder();
  choose_stacks();
  choose_retainers();
  choose_policy();
  find_private_folder();
  const char* preloaded = std::getenv("LD_PRELOAD");
  loaded.is_under_valgrind =
      preloaded != nullptr && std::strstr(preloaded, "/vgpreload_core") != nullptr;
  choose_uses();
  loaded.pid = static_cast<int>(system_call(SYS_getpid));
}

}  // namespace

const Settings& settings() {
  // Not guarded: the first call comes while libraries are initialised, before main.
  if (loaded.pid == 0) [[unlikely]] {
    read_settings();
  }
  return loaded;
}

}  // namespace vramtap::interpose
