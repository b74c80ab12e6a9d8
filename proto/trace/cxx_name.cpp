#include "proto/trace/cxx_name.h"

#include <algorithm>
#include <cctype>

namespace vramtap {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

bool starts_with_word(std::string_view text, std::string_view word) {
  return text.starts_with(word) && (text.size() == word.size() || !is_in_word(text[word.size()]));
}

// The length of the symbol that follows "operator", such as () or <<=.
size_t length_of_sign(std::string_view rest) {
  if (rest.starts_with("()") || rest.starts_with("[]")) {
    return 2;
  }
  const size_t end = rest.starts_with(' ') ? rest.find_first_of("(<")  // new, delete, a conversion
                                           : rest.find_first_not_of("<>=!+-*/%&|^~,");
  return std::min(end, rest.size());
}

// `rest` starts with an opening bracket. Returns the length up to and including the one that closes
// it.
size_t length_of_brackets(std::string_view rest) {
  int round = 0;
  int angle = 0;
  for (size_t at = 0; at < rest.size(); ++at) {
    const char letter = rest[at];
    // In a template argument the demangler writes a comparison as (a)<(b), and puts any > inside
    // parentheses.
    const bool is_operator = at > 0 && rest[at - 1] == ')' && letter == '<';
    if (round == 0 && starts_with_word(rest.substr(at), "operator")) {
      at += 7 + length_of_sign(rest.substr(at + 8));
    } else if (round == 0 && is_operator) {
      at += length_of_sign(rest.substr(at)) - 1;
    } else if (letter == '(' || letter == '[' || letter == ')' || letter == ']') {
      round += letter == '(' || letter == '[' ? 1 : -1;
    } else if (round == 0 && (letter == '<' || letter == '>')) {
      angle += letter == '<' ? 1 : -1;
    }
    if (round <= 0 && angle <= 0) {
      return at + 1;
    }
  }
  return rest.size();
}

// The length of the bracketed text or qualifier at the start of `rest`; 0 if there is none.
size_t length_to_skip(std::string_view rest) {
  for (const std::string_view word : {" const", " volatile", " restrict"}) {
    if (starts_with_word(rest, word)) {
      return word.size();
    }
  }
  if (constexpr std::string_view kAnonymous = "(anonymous namespace)::";
      rest.starts_with(kAnonymous)) {
    return kAnonymous.size();
  }
  if (rest.starts_with(" &") || rest.starts_with(" <") || rest.starts_with(" [") ||
      rest.starts_with('&') || rest.starts_with(')')) {
    return 1;
  }
  return rest.find_first_of("<([") == 0 ? length_of_brackets(rest) : 0;
}

}  // namespace

std::string short_cxx_name(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    size_t length = 1;
    if (starts_with_word(name, "operator") && (result.empty() || !is_in_word(result.back()))) {
      length = 8 + length_of_sign(name.substr(8));
      result += name.substr(0, length);
    } else if (const size_t skipped = length_to_skip(name)) {
      length = skipped;
    } else if (name.front() == ' ' && result.rfind('{') + 1 <= result.rfind('}') + 1) {
      result.clear();  // what came before was the return type
      length = name.starts_with(" (*") || name.starts_with(" (&") ? 3 : 1;
    } else {
      result += name.front();
    }
    name.remove_prefix(length);
  }
  return result;
}

}  // namespace vramtap
