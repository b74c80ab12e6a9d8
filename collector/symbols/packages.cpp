#include "collector/symbols/packages.h"

#include <filesystem>
#include <fstream>

#include "proto/trace/package.h"

namespace vramtap::collector {
namespace {

namespace fs = std::filesystem;

// Reads the version from the folder NAME-VERSION.dist-info. CuPy's name includes its CUDA version,
// as in cupy_cuda13x.
std::string installed_version(const fs::path& folder, const std::string& name) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string stem = entry->path().stem();
    if (entry->path().extension() == ".dist-info" &&
        (stem.starts_with(name + "-") || (name == "cupy" && stem.starts_with("cupy_cuda")))) {
      return stem.substr(stem.find('-') + 1);
    }
  }
  return "";
}

// Reads version.py, because a PyTorch that was built in place has no .dist-info folder.
std::string pytorch_version(const fs::path& package) {
  constexpr std::string_view kStart = "__version__ = '";
  std::ifstream stream(package / "version.py");
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(kStart)) {
      return line.substr(kStart.size(), line.rfind('\'') - kStart.size());
    }
  }
  return "";
}

}  // namespace

std::optional<Package> Packages::discover(const std::string& file) {
  const size_t allocator = file.rfind("/lib/libc10_cuda.so");
  const std::string_view installed = package_of(file);
  Package package{.name = allocator != std::string::npos ? "torch" : std::string(installed)};
  if (package.name.empty() || seen_.contains(package.name)) {
    return std::nullopt;
  }
  seen_.insert(package.name);
  const fs::path folder = installed.empty() ? "" : file.substr(0, installed.data() - file.data());
  if (package.name == "torch") {
    package.version =
        pytorch_version(installed.empty() ? fs::path(file.substr(0, allocator)) : folder / "torch");
  }
  if (package.version.empty() && !installed.empty()) {
    package.version = installed_version(folder, package.name);
  }
  return package.version.empty() ? std::nullopt : std::optional(package);
}

}  // namespace vramtap::collector
