#include "tools/output/text/changes.h"

#include <algorithm>
#include <map>

#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

std::string block_text(const std::optional<Block>& block) {
  return !block                    ? ""
         : block->shape != nullptr ? tensor_text(*block->shape)
                                   : bytes_text(block->size);
}

// "4× float32[8, 256]" is said only if all four blocks are like that.
std::string counted_text(const ChangedLine& line) {
  const std::string shown = block_text(line.sites.front()->shown);
  const auto is_like = [&](const SiteBlocks& held) {
    return held.are_alike && (!held.example || block_text(held.example) == shown);
  };
  const bool are_alike = std::ranges::all_of(line.sites, [&](const SiteChange* site) {
    return is_like(site->before) && is_like(site->after);
  });
  return are_alike ? "× " + shown : " blocks of several kinds, such as " + shown;
}

}  // namespace

const std::string& directory_of(const SiteChange& site, const PairDiff& pair) {
  return (site.after.example ? pair.after : pair.before).process().directory();
}

std::vector<ChangedLine> fold(const PairDiff& pair) {
  std::map<std::tuple<std::optional<Frame>, std::string, bool>, size_t> known;
  std::vector<ChangedLine> lines;
  for (const SiteChange& site : pair.sites) {
    const Origin& origin = site.shown.place->origin;
    const auto [entry, is_new] =
        known.try_emplace({line_of(origin), label_of(origin), site.delta() > 0}, lines.size());
    ChangedLine& line = is_new ? lines.emplace_back() : lines[entry->second];
    line.delta = sum_of_changes(line.delta, site.delta());
    line.counts[0] += site.before.count;
    line.counts[1] += site.after.count;
    line.sites.push_back(&site);
  }
  std::ranges::stable_sort(lines, std::greater(),
                           [](const ChangedLine& line) { return size_of_change(line.delta); });
  return lines;
}

// The largest site speaks for the line.
std::string how_text(const ChangedLine& line) {
  const SiteChange& site = *line.sites.front();
  const auto [before, after] = line.counts;
  std::vector<std::string> parts;
  bool shows_both = false;
  for (const ChangeKind change : site.changes) {
    std::string words(kChangeNames[static_cast<size_t>(change)]);
    std::ranges::replace(words, '_', ' ');
    if (change == ChangeKind::kNew || change == ChangeKind::kGone) {
      words +=
          format(": {}{}", std::max(before, after) - std::min(before, after), counted_text(line));
    } else if (change <= ChangeKind::kPeakMoved) {
      words +=
          format(": {} → {}{}", before, after, site.changes.size() == 1 ? counted_text(line) : "×");
    } else if (change == ChangeKind::kRounding) {
      words = "the pool rounded them differently";
    } else if (std::exchange(shows_both, true)) {
      continue;
    } else {
      words += format(": {} → {}", block_text(site.before.example), block_text(site.after.example));
    }
    parts.push_back(words.substr(0, words.find_last_not_of(' ') + 1));
  }
  return format("{}", fmt::join(parts, "; "));
}

std::string circumstances_text(const PairDiff& pair) {
  std::string text;
  constexpr std::array kPhases = {"", "setting up", "the forward pass", "the backward pass",
                                  "the optimizer"};
  const auto before = static_cast<size_t>(peak_phase_of(pair.before));
  const auto after = static_cast<size_t>(peak_phase_of(pair.after));
  if (before != after && before != 0 && after != 0) {
    text += format("The peak moved from {} to {}.\n", kPhases[before], kPhases[after]);
  }
  for (const Difference& difference : pair.differences) {
    const auto [earlier, later] = values_of(difference, pair);
    const auto shown = [](const std::string& value) {
      return value.empty() ? "(none)" : excerpt(value, 200);
    };
    const std::string name = difference.what == Difference::What::kGpu ? "The GPU"
                             : difference.name.empty()                 ? "The command"
                                                                       : printable(difference.name);
    const bool is_long = earlier.size() + later.size() + name.size() > kPageWidth - 14;
    text += is_long ? format("{} differs:\n  before  {}\n  after   {}\n", name, shown(earlier),
                             shown(later))
                    : format("{} differs: {} → {}\n", name, shown(earlier), shown(later));
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace vramtap::tools
