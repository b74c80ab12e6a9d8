// What a dry run guessed, and what that means for its figures on a real card.
#pragma once

#include <vector>

#include "tools/attribute/places.h"
#include "tools/predict/margin.h"

namespace vramtap::tools {

struct Margins {
  Margin allocated;
  Margin reserved;
  Margin footprint;
  Margin required;
};

struct DryRun {
  std::string_view card;  // its name, or its size as the user gave it
  bool card_is_measured;

  struct Guess {
    const Place* place;
    bool is_size;  // otherwise the job read the value
  };
  std::vector<Guess> guessed;  // one for each line; sizes first
  std::vector<std::string_view> unmodelled;
  std::vector<std::string_view> estimated;

  struct Stop {
    uint64_t steps;
    std::string_view unit;
    bool was_steady;  // otherwise --steps asked for it
  };
  std::optional<Stop> stop;
  int world_size = 1;
  // Set if some size was taken at its largest. It is the allocated peak before that first happened.
  std::optional<uint64_t> certain_peak;

  Margins margins;
};

// Nothing for a run on a real card.
std::optional<DryRun> dry_run_of(const Catalog& catalog, Places& places);

}  // namespace vramtap::tools
