// Advice must work as it is written, on the library that gets it.
#include "tools/output/text/advice.h"

#include "catch.h"
#include "tools/attribute/frameworks/calls.h"

namespace vramtap::tools {
namespace {

Place place_in(std::string_view file) {
  return {.stack = {.frames = {{.file = file, .python = true}}}};
}

std::string loader_remedy_in(std::string_view file) {
  return advise(DuplicateLoad{{}, device_argument_of_loader(place_in(file))}, "").remedy;
}

bool mentions(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

}  // namespace

TEST_CASE("only an optimizer that has a fused form is told to use it") {
  const std::pair<std::string, bool> optimizers[] = {
      {"adam", true},   {"adamw", true},   {"rmsprop", false}, {"nadam", false},
      {"radam", false}, {"adamax", false}, {"adadelta", false}};
  for (const auto& [name, is_fused] : optimizers) {
    const std::string file = "/site-packages/torch/optim/" + name + ".py";
    const std::string remedy =
        advise(OptimizerTemporaries{{}, 0, can_fuse_optimizer(place_in(file))}, "").remedy;
    INFO(name);
    CHECK(mentions(remedy, "fused=True") == is_fused);
    CHECK(mentions(remedy, "foreach=False"));
  }
}

TEST_CASE("a checkpoint's loader is given the argument that it takes") {
  CHECK(mentions(loader_remedy_in("/site-packages/safetensors/torch.py"), " device=\"cpu\""));
  CHECK(mentions(loader_remedy_in("/site-packages/torch/serialization.py"), " map_location="));
}

TEST_CASE("TensorFlow is given its limit in megabytes") {
  const Advice advice =
      advise(Preallocation{{}, "tensorflow", "", uint64_t{16} << 30, 0, 0.25}, "");
  CHECK(mentions(advice.remedy, "LogicalDeviceConfiguration(memory_limit=4096)"));
}

}  // namespace vramtap::tools
