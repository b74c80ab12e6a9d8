// Reads an instant as people type it.
#include <charconv>
#include <cmath>
#include <map>

#include "tools/cli/commands.h"

namespace vramtap::tools::cli {
namespace {

// As in 50s, 1.5h, "1 min 30 s" and 1:23:45. In microseconds.
std::optional<uint64_t> parse_time(std::string text) {
  const std::map<std::string, double, std::less<>> units = {
      {"ms", 1e-3}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  std::erase(text, ' ');
  const bool is_clock = text.find(':') != std::string::npos;
  double seconds = 0;
  for (std::string_view rest = text; !rest.empty();) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(rest.begin(), rest.end(), number, std::chars_format::fixed);
    rest.remove_prefix(end - rest.begin());
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789."));
    rest.remove_prefix(unit.size());
    const auto known = units.find(unit);
    if (error != std::errc{} || !(number >= 0) ||
        (is_clock ? unit != (rest.empty() ? "" : ":") : known == units.end())) {
      return std::nullopt;
    }
    seconds = is_clock ? 60 * seconds + number : seconds + number * known->second;
  }
  return !text.empty() && seconds < 1e12 ? std::optional(std::llround(seconds * 1e6))
                                         : std::nullopt;
}

}  // namespace

ChosenInstant parse_instant(const std::string& option, const std::string& word) {
  const std::map<std::string, ReportedInstant> plain = {{"peak", ReportedInstant::kPeak},
                                                        {"oom", ReportedInstant::kOom},
                                                        {"exit", ReportedInstant::kExit},
                                                        {"now", ReportedInstant::kExit}};
  const size_t colon = word.find(':');
  const std::string kind = word.substr(0, colon);
  const std::string rest = colon != std::string::npos ? word.substr(colon + 1) : "";
  if (plain.contains(word)) {
    return {plain.at(word)};
  }
  if ((kind == "mark" || kind == "region") && !rest.empty()) {
    return {kind == "mark" ? ReportedInstant::kMark : ReportedInstant::kRegion, rest};
  }
  uint64_t step = 0;
  const char* end = rest.data() + rest.size();
  if (kind == "step" && std::from_chars(rest.data(), end, step).ptr == end && step != 0) {
    return {ReportedInstant::kStep, "", step};
  }
  if (const std::optional<uint64_t> time = parse_time(word)) {
    return {ReportedInstant::kTime, "", *time};
  }
  throw std::invalid_argument(option +
                              " takes peak, oom, exit, mark:NAME, region:NAME, step:N from 1, or a "
                              "time such as 50s or 2h30min, not '" +
                              word + "'.");
}

}  // namespace vramtap::tools::cli
