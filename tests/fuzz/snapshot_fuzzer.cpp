// A PyTorch snapshot, through all that the commands do with one.
#include "commands.h"
#include "harness.h"

namespace vramtap::fuzz {
namespace {

std::vector<std::string> snapshot_seeds(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> seeds;
  seeds.reserve(files.size());
  for (const std::filesystem::path& file : files) {
    seeds.push_back(contents_of(file));
  }
  return seeds;
}

void run_snapshot(std::string_view input) {
  write_file("input.pickle", input);
  run_commands_on("input.pickle");
}

}  // namespace

const Target kSnapshot{"snapshot", snapshot_seeds, run_snapshot, false, ".pickle"};

}  // namespace vramtap::fuzz
