#include "tools/attribute/matching/sites.h"

#include <algorithm>

#include "tools/attribute/frameworks/name_tests.h"
#include "tools/attribute/matching/lines.h"
#include "tools/load/lifetime_reader.h"

namespace vramtap::tools {
namespace {

constexpr size_t kMostSizes = 16;  // for each stack

struct AllocatingStack {
  const Origin* origin = nullptr;
  std::set<uint64_t> sizes;
  std::string label;
  std::vector<size_t> path;  // the numbers of its lines, innermost first

  [[nodiscard]] size_t line() const { return path.empty() ? 0 : path.front(); }
};
using AllocatingStacks = std::map<uint32_t, AllocatingStack>;

AllocatingStacks allocating_stacks_of(const ProcessDevice& device) {
  AllocatingStacks sources;
  const auto note = [&](const Lifetime& life) {
    if (life.source != Lifetime::Source::kPoolTotal &&
        sources[life.birth.stack].sizes.size() < kMostSizes) {
      sources[life.birth.stack].sizes.insert(life.requested_or_size());
    }
  };
  // The events may have been thinned, but the peak is always there.
  for (const pb::Block& block : device.figures.at_peak().blocks()) {
    note(lifetime_of(block));
  }
  LifetimeReader(device.trace, device.figures, {.on_birth = note, .wants_uses = false}).play_all();
  for (auto& [stack, source] : sources) {
    source.origin = &device.places.at(stack).origin;
    source.label = label_of(*source.origin);
  }
  return sources;
}

CodeLines code_lines_of(const AllocatingStacks& sources) {
  CodeLines lines;
  for (const auto& [stack, source] : sources) {
    std::string_view callee = source.label;
    for (const Frame& frame : source.origin->path) {
      LineFacts& facts = lines[CodeLine(frame)];
      facts.digest = frame.digest;
      facts.callees.emplace(std::exchange(callee, frame.function));
      facts.sizes.insert(source.sizes.begin(), source.sizes.end());
    }
  }
  return lines;
}

// All that one line does under one label.
struct Call {
  std::string label;
  std::set<std::string_view> ops;
  std::set<uint64_t> sizes;
  std::vector<AllocatingStack*> sources;
};
using Calls = std::map<std::string, Call>;

// Pairs up calls that seem to have been renamed, and gives each pair the first run's label.
void match_labels(Calls& first, Calls& second) {
  std::erase_if(first, [&](const auto& entry) { return second.erase(entry.first) != 0; });
  const std::array<std::function<bool(const Call&, const Call&)>, 4> tests = {
      [](const Call& one, const Call& other) { return !one.ops.empty() && one.ops == other.ops; },
      [](const Call& one, const Call& other) {
        return last_part(one.label) == last_part(other.label);
      },
      [](const Call& one, const Call& other) { return one.sizes == other.sizes; },
      [&](const Call&, const Call&) { return first.size() == 1 && second.size() == 1; }};
  for (const auto& is_same : tests) {
    std::erase_if(first, [&](const auto& entry) {
      const auto found = std::ranges::find_if(
          second, [&](const auto& other) { return is_same(entry.second, other.second); });
      if (found == second.end()) {
        return false;
      }
      for (AllocatingStack* source : found->second.sources) {
        source->label = entry.first;
      }
      second.erase(found);
      return true;
    });
  }
}

void match_labels(std::array<AllocatingStacks, 2>& runs) {
  std::map<size_t, std::array<Calls, 2>> lines;
  std::array<std::set<std::string>, 2> in_libraries;
  for (size_t run = 0; run < 2; ++run) {
    for (auto& [stack, source] : runs[run]) {
      Call& call = lines[source.line()][run][source.label];
      call.label = source.label;
      if (!source.origin->op.empty()) {
        call.ops.insert(source.origin->op);
      }
      call.sizes.insert(source.sizes.begin(), source.sizes.end());
      call.sources.push_back(&source);
      if (source.origin->library) {
        in_libraries[run].insert(source.label);
      }
    }
  }
  // A library's call that the other run makes from another line has moved, and was not renamed.
  for (auto& [line, calls] : lines) {
    for (size_t run = 0; run < 2; ++run) {
      std::erase_if(calls[run], [&](const auto& call) {
        return in_libraries[0].contains(call.first) && in_libraries[1].contains(call.first);
      });
    }
    match_labels(calls[0], calls[1]);
  }
}

using SiteKey = std::pair<std::string, std::vector<size_t>>;

// A path that the other run lacks may differ only in its outer callers. So it is cut down to the
// inner lines that it shares with one of that run's unmatched paths.
SiteKey shorten(SiteKey key, const std::set<SiteKey>& leftovers) {
  ptrdiff_t longest = 0;
  const auto next = leftovers.lower_bound(key);
  for (auto other : {next, next == leftovers.begin() ? leftovers.end() : std::prev(next)}) {
    if (other != leftovers.end() && other->first == key.first) {
      longest = std::max(longest,
                         std::ranges::mismatch(key.second, other->second).in1 - key.second.begin());
    }
  }
  if (longest != 0) {
    key.second.resize(longest);
    key.second.push_back(0);  // no line has this number, so it cannot meet a whole path
  }
  return key;
}

using SiteKeys = std::array<std::map<uint32_t, SiteKey>, 2>;  // by stack

// A call that has moved into another function has a new innermost line. It is recognised by asking
// for the same sizes, either from the same function of a library or below the line that it left.
void follow_moved_calls(const std::array<AllocatingStacks, 2>& runs, SiteKeys& keys) {
  std::array<std::set<SiteKey>, 2> all;
  for (size_t run = 0; run < 2; ++run) {
    for (const auto& [stack, key] : keys[run]) {
      all[run].insert(key);
    }
  }
  struct Unmatched {
    std::set<uint64_t> sizes;
    bool is_in_library = false;
    std::vector<SiteKey*> keys;
  };
  std::map<std::string, std::array<std::map<std::vector<size_t>, Unmatched>, 2>> by_label;
  for (size_t run = 0; run < 2; ++run) {
    for (auto& [stack, key] : keys[run]) {
      if (const AllocatingStack& source = runs[run].at(stack);
          !all[1 - run].contains(key) && !key.first.empty()) {
        Unmatched& site = by_label[key.first][run][key.second];
        site.sizes.insert(source.sizes.begin(), source.sizes.end());
        site.is_in_library = source.origin->library && source.origin->asked_by.empty();
        site.keys.push_back(&key);
      }
    }
  }
  for (auto& [label, sites] : by_label) {
    for (const auto& earlier : sites[0]) {
      const auto later = std::ranges::find_if(sites[1], [&](const auto& other) {
        const auto [end, other_end] = std::mismatch(earlier.first.rbegin(), earlier.first.rend(),
                                                    other.first.rbegin(), other.first.rend());
        const bool is_nested = end == earlier.first.rend() || other_end == other.first.rend();
        return (is_nested || earlier.second.is_in_library) &&
               count_shared(earlier.second.sizes, other.second.sizes) != 0;
      });
      if (later != sites[1].end()) {
        for (SiteKey* key : later->second.keys) {
          key->second = earlier.first;
        }
        sites[1].erase(later);
      }
    }
  }
}

std::array<SiteNumbers, 2> number_sites(const std::array<AllocatingStacks, 2>& runs) {
  std::array<std::set<SiteKey>, 2> leftovers;
  for (size_t run = 0; run < 2; ++run) {
    for (const auto& [stack, source] : runs[run]) {
      leftovers[run].emplace(source.label, source.path);
    }
  }
  std::erase_if(leftovers[0], [&](const SiteKey& key) { return leftovers[1].erase(key) != 0; });
  SiteKeys keys;
  for (size_t run = 0; run < 2; ++run) {
    for (const auto& [stack, source] : runs[run]) {
      const SiteKey key(source.label, source.path);
      keys[run][stack] = leftovers[run].contains(key) ? shorten(key, leftovers[1 - run]) : key;
    }
  }
  follow_moved_calls(runs, keys);
  std::map<SiteKey, size_t> known;
  std::array<SiteNumbers, 2> numbers;
  for (size_t run = 0; run < 2; ++run) {
    for (const auto& [stack, key] : keys[run]) {
      numbers[run][stack] = known.try_emplace(key, known.size()).first->second;
    }
  }
  return numbers;
}

std::array<SiteNumbers, 2> match_in_order(const ProcessDevice& first, const ProcessDevice& second) {
  std::array runs = {allocating_stacks_of(first), allocating_stacks_of(second)};
  std::array lines = {code_lines_of(runs[0]), code_lines_of(runs[1])};
  match_lines(lines[0], lines[1]);
  for (size_t run = 0; run < 2; ++run) {
    for (auto& [stack, source] : runs[run]) {
      for (const Frame& frame : source.origin->path) {
        source.path.push_back(lines[run].at(CodeLine(frame)).number);
      }
    }
  }
  match_labels(runs);
  return number_sites(runs);
}

}  // namespace

std::array<SiteNumbers, 2> match_sites(const ProcessDevice& first, const ProcessDevice& second) {
  // Ties depend on which run comes first, so the older one always does.
  const auto birth = [](const ProcessDevice& device) {
    return std::tuple(device.process().start_unix_us(), device.process().pid(),
                      device.figures.ordinal());
  };
  if (birth(second) < birth(first)) {
    const auto [of_second, of_first] = match_in_order(second, first);
    return {of_first, of_second};
  }
  return match_in_order(first, second);
}

}  // namespace vramtap::tools
