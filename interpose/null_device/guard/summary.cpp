#include "interpose/null_device/guard/summary.h"

#include <tuple>

#include "interpose/null_device/guard/files.h"

namespace vramtap::guard {
namespace {

// People also keep projects in /tmp, so there only what the job began counts as temporary.
bool is_temporary(const std::string& path, std::string_view temp_folder) {
  constexpr std::string_view kShared = "/tmp";
  return is_within(path, "/dev/shm") || (temp_folder != kShared && is_within(path, temp_folder)) ||
         (is_within(path, kShared) &&
          !status_of(path.substr(0, path.find('/', kShared.size() + 1))));
}

// A file that was opened for writing, as databases are, may still be as it was.
bool is_changed_file(const Place& place) {
  const auto real = status_of(place.path);
  if (!place.is_own()) {
    return place.real != place.path;
  }
  if (!place.exists() || place.is_folder()) {
    return real && !S_ISDIR(real->st_mode);
  }
  const auto traits = [](const struct stat& file) {
    return std::tuple(file.st_size, file.st_mode, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  };
  return !real || traits(*real) != traits(place.status);
}

}  // namespace

void say_what_is_discarded(const Overlay& overlay, const std::string& working_folder) {
  size_t count = 0;
  std::string example;
  // The largest file under the working folder is the one that the user will miss.
  std::pair<bool, off_t> best = {false, -1};
  for (const auto& [path, entry] : overlay.entries()) {
    const Place place = overlay.at(path);
    if (is_temporary(path, parent_of(overlay.scratch())) || !is_changed_file(place)) {
      continue;
    }
    ++count;
    const bool is_near = path.starts_with(working_folder + "/");
    if (const std::pair rank(is_near, place.status.st_size); rank > best) {
      best = rank;
      example = is_near ? path.substr(working_folder.size() + 1) : path;
    }
  }
  if (count == 1) {
    say("dry run: changes to " + example + " were discarded. --write DIR keeps them.");
  } else if (count > 1) {
    say("dry run: changes to " + std::to_string(count) + " files were discarded, among them " +
        example + ". --write DIR keeps them.");
  }
}

}  // namespace vramtap::guard
