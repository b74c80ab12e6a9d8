#include "tools/attribute/matching/lines.h"

#include <algorithm>
#include <array>
#include <vector>

namespace vramtap::tools {
namespace {

struct Function {
  std::string_view file;
  std::string_view name;
  std::vector<CodeLines::value_type*> lines;  // in order
  std::set<uint32_t> digests;
  bool is_paired = false;
};

std::vector<Function> functions_of(CodeLines& lines) {
  std::vector<Function> functions;
  for (auto& entry : lines) {
    const auto& [line, facts] = entry;
    if (functions.empty() || functions.back().file != line.file ||
        functions.back().name != line.function) {
      functions.push_back({.file = line.file, .name = line.function});
    }
    functions.back().lines.push_back(&entry);
    if (facts.digest != 0) {
      functions.back().digests.insert(facts.digest);
    }
  }
  return functions;
}

// How many names at the ends of two paths are the same. Equal paths beat all others.
size_t shared_ending(std::string_view first, std::string_view second) {
  if (first == second) {
    return SIZE_MAX;
  }
  const auto differs = std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend());
  return std::count(first.rbegin(), differs.first, '/');
}

// Scores, of which the first counts most. All are 0 if the two functions are unrelated.
using Likeness = std::array<size_t, 4>;

Likeness likeness_of(const Function& first, const Function& second) {
  const size_t ending = shared_ending(first.file, second.file);
  const size_t shared = count_shared(first.digests, second.digests);
  const bool mostly_shared = 2 * shared > std::min(first.digests.size(), second.digests.size());
  if (first.name == second.name) {
    return {ending != 0 ? 3U : mostly_shared ? 2U : 1U, ending, shared, 1};
  }
  return mostly_shared ? Likeness{2, ending, shared, 0} : Likeness{};
}

// A line that its digest alone did not identify.
struct UnmatchedLine {
  LineFacts* facts;
  std::array<size_t, 2> anchors;      // the numbers of the identified lines before and after it
  std::array<uint64_t, 2> distances;  // to its neighbours; 0 if it has none
};

std::vector<UnmatchedLine> unmatched_lines(const Function& function) {
  std::vector<UnmatchedLine> unmatched;
  size_t anchor = 0;
  size_t closed = 0;
  const auto& lines = function.lines;
  const auto distance = [&](size_t to) -> uint64_t {
    return to == 0 || to == lines.size()
               ? 0
               : lines[to]->first.position - lines[to - 1]->first.position;
  };
  for (size_t index = 0; index < lines.size(); ++index) {
    LineFacts& facts = lines[index]->second;
    if (facts.number == 0) {
      unmatched.push_back({&facts, {anchor, 0}, {distance(index), distance(index + 1)}});
      continue;
    }
    for (anchor = facts.number; closed < unmatched.size(); ++closed) {
      unmatched[closed].anchors[1] = anchor;
    }
  }
  return unmatched;
}

// A score for their being the same line; 0 if they cannot be.
uint32_t evidence_for(const UnmatchedLine& first, const UnmatchedLine& second) {
  const LineFacts& one = *first.facts;
  const LineFacts& other = *second.facts;
  const bool same_text = one.digest != 0 && one.digest == other.digest;
  const bool same_callee = count_shared(one.callees, other.callees) != 0;
  const bool same_size = count_shared(one.sizes, other.sizes) != 0;
  uint32_t same_anchors = 0;
  uint32_t same_distances = 0;
  for (size_t side = 0; side < 2; ++side) {
    same_anchors += first.anchors[side] == second.anchors[side] ? 1 : 0;
    same_distances += first.distances[side] == second.distances[side] ? 1 : 0;
  }
  if (!same_text && (same_anchors == 0 || !(same_callee || same_size))) {
    return 0;
  }
  return (same_text ? 100 : 0) + (same_callee ? 4 : 0) + (one.callees == other.callees ? 2 : 0) +
         (same_size ? 4 : 0) + (one.sizes == other.sizes ? 2 : 0) + same_anchors + same_distances;
}

void join(LineFacts& first, LineFacts& second, size_t& last_number) {
  first.number = second.number = ++last_number;
}

void match_unique_text(const Function& first, const Function& second, size_t& last_number) {
  std::map<uint32_t, std::array<std::vector<LineFacts*>, 2>> by_digest;
  for (auto* line : first.lines) {
    by_digest[line->second.digest][0].push_back(&line->second);
  }
  for (auto* line : second.lines) {
    by_digest[line->second.digest][1].push_back(&line->second);
  }
  for (const auto& [digest, runs] : by_digest) {
    if (digest != 0 && runs[0].size() == 1 && runs[1].size() == 1) {
      join(*runs[0][0], *runs[1][0], last_number);
    }
  }
}

// The pairing that keeps their order and has the most evidence.
void align(const std::vector<UnmatchedLine>& first, const std::vector<UnmatchedLine>& second,
           size_t& last_number) {
  std::vector best(first.size() + 1, std::vector<uint32_t>(second.size() + 1));
  for (size_t row = first.size(); row-- > 0;) {
    for (size_t column = second.size(); column-- > 0;) {
      best[row][column] =
          std::max({best[row + 1][column], best[row][column + 1],
                    best[row + 1][column + 1] + evidence_for(first[row], second[column])});
    }
  }
  for (size_t row = 0, column = 0; row < first.size() && column < second.size();) {
    const uint32_t evidence = evidence_for(first[row], second[column]);
    if (evidence != 0 && best[row][column] == best[row + 1][column + 1] + evidence) {
      join(*first[row++].facts, *second[column++].facts, last_number);
    } else if (best[row][column] == best[row + 1][column]) {
      ++row;
    } else {
      ++column;
    }
  }
}

void number_the_rest(CodeLines& lines, size_t& last_number) {
  for (auto& [line, facts] : lines) {
    facts.number = facts.number != 0 ? facts.number : ++last_number;
  }
}

}  // namespace

void match_lines(CodeLines& first, CodeLines& second) {
  struct Candidate {
    Likeness likeness;
    Function* first;
    Function* second;
  };
  std::vector<Function> firsts = functions_of(first);
  std::vector<Function> seconds = functions_of(second);
  std::vector<Candidate> candidates;
  for (Function& one : firsts) {
    for (Function& other : seconds) {
      if (const Likeness likeness = likeness_of(one, other); likeness != Likeness{}) {
        candidates.push_back({likeness, &one, &other});
      }
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::likeness);
  size_t last_number = 0;
  for (const auto& [likeness, one, other] : candidates) {
    if (!one->is_paired && !other->is_paired) {
      one->is_paired = other->is_paired = true;
      match_unique_text(*one, *other, last_number);
      align(unmatched_lines(*one), unmatched_lines(*other), last_number);
    }
  }
  number_the_rest(first, last_number);
  number_the_rest(second, last_number);
}

}  // namespace vramtap::tools
