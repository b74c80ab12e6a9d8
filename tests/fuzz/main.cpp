// fuzzer --target=NAME [--fixtures=FOLDER] [LIBFUZZER OPTION…] [CORPUS | INPUT…]
//
// The current folder is its scratch folder. With --fixtures, it first fills seeds/ there.
#include <algorithm>
#include <span>

#include "harness.h"
#include "wire.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace vramtap::fuzz {
namespace {

const Target* chosen = nullptr;

// libFuzzer leaves options with two dashes alone.
std::string_view option(std::span<char*> arguments, std::string_view prefix) {
  const auto found = std::ranges::find_if(
      arguments, [&](std::string_view argument) { return argument.starts_with(prefix); });
  return found != arguments.end() ? *found + prefix.size() : "";
}

void write_seeds(const std::filesystem::path& fixtures) {
  constexpr uintmax_t kLargestFixture = 5000;  // the time of a run grows with its input
  std::vector<std::filesystem::path> traces;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(fixtures)) {
    if (entry.path().extension() == chosen->extension && entry.file_size() <= kLargestFixture) {
      traces.push_back(entry.path());
    }
  }
  insist(!traces.empty(), "small files among the fixtures");
  std::ranges::sort(traces);
  std::filesystem::create_directory("seeds");
  int number = 0;
  for (const std::string& seed : chosen->seeds(traces)) {
    write_file("seeds/" + std::to_string(++number), seed);
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  const std::span arguments(*words, *count);
  for (const Target* target : {&kCensus, &kPythonCode, &kRing, &kSnapshot, &kTrace}) {
    if (target->name == option(arguments, "--target=")) {
      chosen = target;
    }
  }
  insist(chosen != nullptr, "--target= with census, python_code, ring, snapshot or trace");
  if (const std::string_view fixtures = option(arguments, "--fixtures="); !fixtures.empty()) {
    write_seeds(fixtures);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Changing bytes blindly nearly always breaks a message's lengths, and so tests only the parser.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::mt19937_64 random(seed);
  if (chosen->takes_protobuf && random() % 16 != 0) {
    // A run costs far more than a change does.
    std::string changed(reinterpret_cast<const char*>(data), size);
    for (int count = 1 << random() % 6; count > 0; --count) {
      changed = mutated(changed, random);
    }
    if (changed.size() <= room) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(data, size, room);
}

}  // namespace vramtap::fuzz
