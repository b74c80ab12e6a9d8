#include "collector/symbols/names.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "proto/trace/cxx_name.h"

namespace vramtap::collector {
namespace {

std::string demangle(const char* mangled) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : mangled;
}

}  // namespace

std::string function_name(const char* symbol) {
  // Neither a symbol version nor a suffix such as .cold or .isra.0 is part of the name.
  const std::string_view whole = symbol;
  const std::string bare(whole.substr(0, whole.find_first_of("@.", 1)));
  return bare.starts_with("_Z") ? short_cxx_name(demangle(bare.c_str())) : bare;
}

std::string node_name(std::string_view mangled_type) {
  std::string name = demangle(std::string(mangled_type).c_str());
  // A C++ custom function F runs as CppNode<F>.
  constexpr std::string_view kCustom = "torch::autograd::CppNode<";
  const bool is_custom = name.starts_with(kCustom);
  name = short_cxx_name(is_custom ? name.substr(kCustom.size(), name.rfind('>') - kCustom.size())
                                  : name);
  const size_t colons = name.rfind("::");
  return name.substr(colons == std::string::npos ? 0 : colons + 2) + (is_custom ? "Backward" : "");
}

}  // namespace vramtap::collector
