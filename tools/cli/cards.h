// The value of --gpu: a card's name, or a size.
#pragma once

#include <string_view>

#include "proto/ring/dry_cards.h"

namespace vramtap::tools::cli {

struct ChosenCard {
  const DryCard* row;  // null if a size was given
  uint64_t bytes;      // that size, or what CUDA can use of the named card
};

// Takes a name in any letter case, with or without spaces and the maker's name. Throws
// std::invalid_argument.
ChosenCard parse_card(std::string_view text);

}  // namespace vramtap::tools::cli
