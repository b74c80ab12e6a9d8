#include "collector/symbols/names.h"

#include <cxxabi.h>

#include <cctype>
#include <cstdlib>
#include <memory>

namespace vramtap::collector {
namespace {

std::string demangle(const char* mangled) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : mangled;
}

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

bool starts_with_word(std::string_view text, std::string_view word) {
  return text.starts_with(word) && (text.size() == word.size() || !is_in_word(text[word.size()]));
}

// How much of `rest` is the sign after "operator", brackets and all.
size_t length_of_sign(std::string_view rest) {
  if (rest.starts_with("()") || rest.starts_with("[]")) {
    return 2;
  }
  const size_t end = rest.starts_with(' ') ? rest.find_first_of("(<")  // new, delete, a conversion
                                           : rest.find_first_not_of("<>=!+-*/%&|^~,");
  return std::min(end, rest.size());
}

std::string without_brackets(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string result;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    const std::string_view rest = name.substr(at);
    const char letter = rest.front();
    if (rest.starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (starts_with_word(rest, "operator") && (at == 0 || !is_in_word(name[at - 1]))) {
      const size_t length = 8 + length_of_sign(rest.substr(8));
      result += depth == 0 ? rest.substr(0, length) : "";
      at += length - 1;
    } else if (letter == '<' || letter == '(' || letter == '[') {
      ++depth;
    } else if (letter == '>' || letter == ')' || letter == ']') {
      depth = std::max(depth - 1, 0);
    } else if (starts_with_word(rest, " const")) {
      at += std::string_view(" const").size() - 1;
    } else if (depth == 0 && letter == ' ') {
      // What came before was the return type, unless only a qualifier or a bracket follows.
      if (rest.size() > 1 && std::string_view("&[<").find(rest[1]) == std::string_view::npos) {
        result.clear();
      }
    } else if (depth == 0 && letter != '&') {
      result += letter;
    }
  }
  return result;
}

}  // namespace

std::string function_name(const char* symbol) {
  // Neither a symbol version nor a suffix such as .cold or .isra.0 is part of the name.
  const std::string_view whole = symbol;
  const std::string bare(whole.substr(0, whole.find_first_of("@.", 1)));
  return bare.starts_with("_Z") ? without_brackets(demangle(bare.c_str())) : bare;
}

std::string node_name(std::string_view mangled_type) {
  std::string name = demangle(std::string(mangled_type).c_str());
  // A C++ custom function F runs as CppNode<F>.
  constexpr std::string_view kCustom = "torch::autograd::CppNode<";
  const bool is_custom = name.starts_with(kCustom);
  name = without_brackets(is_custom ? name.substr(kCustom.size()) : name);
  const size_t colons = name.rfind("::");
  return name.substr(colons == std::string::npos ? 0 : colons + 2) + (is_custom ? "Backward" : "");
}

}  // namespace vramtap::collector
