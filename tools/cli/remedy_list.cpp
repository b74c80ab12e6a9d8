#include "tools/cli/remedy_list.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <stdexcept>

#include "tools/output/text/words.h"

namespace vramtap::tools::cli {
namespace {

// The least N that it takes; 0 if it takes none.
uint64_t least_amount_of(RemedyKind kind) {
  return kind == RemedyKind::kAccumulate || kind == RemedyKind::kShard ? 2
         : kind == RemedyKind::kCheckpointing                          ? 1
                                                                       : 0;
}

Remedy parse_remedy(const std::string& word) {
  constexpr uint64_t kMost = 1 << 20;
  const size_t sign = word.find('=');
  std::string name = CLI::detail::to_lower(CLI::detail::trim_copy(word.substr(0, sign)));
  std::ranges::replace(name, '_', '-');
  const auto* row = std::ranges::find(kRemedies, name, &RemedyRow::name);
  if (row == std::end(kRemedies)) {
    throw std::invalid_argument(
        format("--with: '{}' is not a remedy. They are: {}.", word, remedy_names()));
  }
  Remedy remedy{row->kind};
  if (sign == std::string::npos) {
    return remedy;
  }
  const uint64_t least = least_amount_of(row->kind);
  const std::string number = CLI::detail::trim_copy(word.substr(sign + 1));
  const char* end = number.data() + number.size();
  if (least == 0) {
    throw std::invalid_argument(format("--with: {0} takes no number. Write just {0}.", row->name));
  }
  if (std::from_chars(number.data(), end, remedy.amount).ptr != end || remedy.amount < least ||
      remedy.amount > kMost) {
    throw std::invalid_argument(
        format("--with: {0} takes a whole number from {1} to {2}, as in {0}=4, not '{3}'.",
               row->name, least, kMost, number));
  }
  return remedy;
}

}  // namespace

std::string remedy_names() {
  std::vector<std::string> names;
  for (const RemedyRow& row : kRemedies) {
    names.push_back(format("{}{}", row.name, least_amount_of(row.kind) != 0 ? "[=N]" : ""));
  }
  std::ranges::sort(names);
  return format("{}", fmt::join(names, ", "));
}

Remedies parse_remedies(const std::vector<std::string>& texts) {
  std::map<RemedyKind, uint64_t> amounts;
  for (const std::string& text : texts) {
    for (const std::string& word : CLI::detail::split(text, ',')) {
      if (CLI::detail::trim_copy(word).empty()) {
        continue;
      }
      const Remedy remedy = parse_remedy(word);
      if (amounts.try_emplace(remedy.kind, remedy.amount).first->second != remedy.amount) {
        throw std::invalid_argument(
            format("--with has {} twice, with different numbers. Give one.", remedy.row().name));
      }
    }
  }
  if (amounts.empty() && !texts.empty()) {
    throw std::invalid_argument(format("--with names no remedy. They are: {}.", remedy_names()));
  }
  Remedies remedies;
  for (const auto& [kind, amount] : amounts) {
    remedies.push_back({kind, amount});
  }
  return remedies;
}

}  // namespace vramtap::tools::cli
