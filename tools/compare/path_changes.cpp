// What changed between two peaks, by retainer and by module.
#include <bit>

#include "tools/compare/diff.h"

namespace vramtap::tools {
namespace {

// `describe` gives the path and its steps for a block whose `key_of` is new.
template <class KeyOf, class Describe>
std::map<std::string, PathChange> sum_by_path(const Blocks& before, const Blocks& after,
                                              KeyOf key_of, Describe describe) {
  std::map<std::string, PathChange> by_path;
  for (const auto& [blocks, side] :
       {std::pair(&before, &PathChange::before), {&after, &PathChange::after}}) {
    std::map<decltype(key_of(before.front())), PathChange*> known;
    for (const Block& block : *blocks) {
      PathChange*& change = known[key_of(block)];
      if (change == nullptr) {
        const PathChange described = describe(block);
        change = &by_path.try_emplace(described.path, described).first->second;
      }
      change->*side += block.size;
    }
  }
  std::erase_if(by_path, [](const auto& entry) { return entry.second.delta() == 0; });
  return by_path;
}

template <class Map>
std::vector<PathChange> by_size_of_change(const Map& changes) {
  std::vector<PathChange> all;
  all.reserve(changes.size());
  for (const auto& [key, change] : changes) {
    all.push_back(change);
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const PathChange& one) { return size_of_change(one.delta()); });
  return all;
}

PathChange change_of_module(std::string_view path) {
  const std::vector<std::string_view> parts = parts_of_module(path);
  return {std::string(path), {parts.begin(), parts.end()}};
}

}  // namespace

std::vector<PathChange> changed_retainers(const Blocks& before, const Blocks& after) {
  const auto describe = [](const Block& block) {
    const pb::Retainer& kept =
        block.retainer != nullptr ? *block.retainer : pb::Retainer::default_instance();
    return PathChange{path_of(kept), {kept.steps().begin(), kept.steps().end()}};
  };
  return by_size_of_change(
      sum_by_path(before, after, [](const Block& block) { return block.retainer; }, describe));
}

std::vector<PathChange> changed_modules(const Blocks& before, const Blocks& after) {
  // Like layers differ a little by how the pool rounded their blocks.
  constexpr int kSignificantBits = 3;
  const auto roughly = [](int64_t delta) {
    const int dropped =
        std::max(static_cast<int>(std::bit_width(size_of_change(delta))) - kSignificantBits, 0);
    return std::tuple(delta > 0, dropped,
                      (size_of_change(delta) + (uint64_t{1} << dropped) / 2) >> dropped);
  };
  std::map<std::pair<std::string, decltype(roughly(0))>, PathChange> alike;
  for (const auto& [path, change] : sum_by_path(
           before, after, [](const Block& block) { return block.module; },
           [](const Block& block) { return change_of_module(block.module); })) {
    const std::string folded = folded_module(path);
    const auto [entry, is_new] = alike.try_emplace({folded, roughly(change.delta())}, change);
    if (!is_new) {
      PathChange sum = change_of_module(folded);
      sum.before = entry->second.before + change.before;
      sum.after = entry->second.after + change.after;
      entry->second = std::move(sum);
    }
  }
  std::map<std::string, PathChange> by_path;
  for (const auto& [key, change] : alike) {
    if (const auto [entry, is_new] = by_path.try_emplace(change.path, change); !is_new) {
      entry->second.before += change.before;
      entry->second.after += change.after;
    }
  }
  return by_size_of_change(by_path);
}

}  // namespace vramtap::tools
