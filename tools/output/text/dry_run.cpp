#include "tools/attribute/sites.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

// "a; b; 3 more". Some names have a comma or an "and" in them.
std::string listed(std::vector<std::string> names, size_t most) {
  const size_t shown = rows_to_show(names.size(), most);
  if (shown < names.size()) {
    const std::string rest = format("{} more", names.size() - shown);
    names.resize(shown);
    names.push_back(rest);
  }
  return format("{}", fmt::join(names, "; "));
}

std::string listed_names(const std::vector<std::string_view>& names) {
  std::vector<std::string> shown;
  shown.reserve(names.size());
  for (const std::string_view name : names) {
    shown.push_back(excerpt(name, 60));
  }
  return listed(shown, 8);
}

std::vector<std::string> guessed_lines(const DeviceReport& device, const DryRun& dry, bool sizes) {
  std::vector<std::string> lines;
  for (const DryRun::Guess& guess : dry.guessed) {
    if (guess.is_size == sizes) {
      const std::optional<Frame> line = line_of(guess.place->origin);
      lines.push_back(line ? file_and_line(*line, device.process().directory())
                           : "a place with no line");
    }
  }
  return lines;
}

std::string ranges_sentence(const DeviceReport& device, const DryRun& dry) {
  std::string sentence =
      format("On a real card it would allocate {}, and reserve {}.",
             range_text(device.allocated_peak(), device.margins.allocated),
             range_text(device.figures.reserved().peak(), device.margins.reserved));
  if (!dry.estimated.empty()) {
    sentence += format(" The ranges allow for: {}.", listed_names(dry.estimated));
  }
  return sentence;
}

std::string stop_sentence(const DryRun::Stop& stop) {
  return format(
      "It was stopped after {} {}, {}. Later phases were not seen, and may need more: --steps all "
      "runs to the end.",
      stop.steps, excerpt(stop.unit, 40),
      stop.was_steady ? "since memory had become steady" : "as --steps asked");
}

}  // namespace

std::string dry_headline(const DryRun& dry) {
  return format(
      "This is a dry run for {}{}: no kernel ran, so sizes are estimates and times mean nothing.",
      excerpt(dry.card, 40), dry.card_is_measured ? "" : ", which is described from documents");
}

std::vector<std::string> dry_sentences(const DeviceReport& device, size_t most_lines) {
  if (device.dry == nullptr) {
    return {};
  }
  const DryRun& dry = *device.dry;
  std::vector<std::string> sentences = {dry_headline(dry)};
  sentences.push_back(device.died_of_oom()
                          ? "To learn the whole need, run it on a larger card, as with --gpu 1TiB."
                          : ranges_sentence(device, dry));
  if (device.trace.ended_badly() && !device.died_of_oom()) {
    sentences.emplace_back(
        "The job failed. If it does not on a real GPU, the cause may be a guessed value, or a rank "
        "that is not there.");
  }
  if (dry.stop) {
    sentences.push_back(stop_sentence(*dry.stop));
  }
  if (dry.world_size > 1) {
    sentences.push_back(format(
        "Only rank 0 of {} ran. No run on several real GPUs has confirmed this.", dry.world_size));
  }
  if (!dry.unmodelled.empty()) {
    sentences.push_back(
        format("Not modelled, so it may need more: {}.", listed_names(dry.unmodelled)));
  }
  if (const auto lines = guessed_lines(device, dry, true); !lines.empty()) {
    sentences.push_back(format("Sizes that depend on values were guessed at {}.{}",
                               listed(lines, most_lines),
                               dry.certain_peak ? " The largest possible was taken." : ""));
  }
  if (const auto lines = guessed_lines(device, dry, false); !lines.empty()) {
    sentences.push_back(
        format("Guessed values were read at {}. If the job acts on those, a real run may differ.",
               listed(lines, most_lines)));
  }
  return sentences;
}

std::string dry_text(const DeviceReport& device, size_t most_lines, const Style& style) {
  std::string text;
  for (const std::string& sentence : dry_sentences(device, most_lines)) {
    text += text.empty() ? style.paint("33", wrapped(sentence)) : paragraph(sentence);
  }
  return text;
}

}  // namespace vramtap::tools
