#include "tools/cli/cards.h"

#include <cctype>
#include <ranges>
#include <stdexcept>
#include <string>

#include "proto/trace/size.h"
#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

// "4090" for "NVIDIA GeForce RTX 4090".
std::string plain_name(std::string_view text) {
  std::string name;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0) {
      name += static_cast<char>(std::tolower(letter));
    }
  }
  for (const std::string_view word :
       {"nvidia", "geforce", "tesla", "rtx", "sxm4", "sxm5", "sxm", "hbm3"}) {
    if (const size_t at = name.find(word); at != std::string::npos) {
      name.erase(at, word.size());
    }
  }
  return name;
}

}  // namespace

ChosenCard parse_card(std::string_view text) {
  const std::string name = plain_name(text);
  for (const DryCard& row : kDryCards) {
    if (name == plain_name(row.name) || name == plain_name(row.product)) {
      return {&row, row.bytes};
    }
  }
  const size_t start = text.find_first_not_of(" +-.");
  if (start == std::string_view::npos ||
      std::isalpha(static_cast<unsigned char>(text[start])) == 0) {
    return {nullptr, parse_capacity(text)};
  }
  throw std::invalid_argument(
      format("there is no card named '{}'. Give its size, such as 48GiB, or one of: {}.", text,
             fmt::join(kDryCards | std::views::transform(&DryCard::name), ", ")));
}

}  // namespace vramtap::tools::cli
