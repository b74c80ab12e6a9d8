#include <algorithm>

#include "tools/output/text/names.h"
#include "tools/output/text/text.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {

std::string status_text(const std::vector<CardStatus>& cards) {
  std::string text = cards.empty() ? "NVML shows no GPU.\n" : "";
  for (const auto& [device, card] : cards) {
    text +=
        format("{}GPU {}  {}", text.empty() ? "" : "\n", device.index(), printable(device.name()));
    text += card.total() == 0
                ? ": NVML does not tell its memory\n"
                : format(": {} free of {}\n", bytes_text(card.free()), bytes_text(card.total()));
    Rows rows;
    uint64_t rest = card.total() - card.free();
    for (const pb::Holder& holder : card.holders()) {
      rows.push_back(
          {holder.has_bytes() ? bytes_text(holder.bytes()) : "unknown", holder_text(holder)});
      rest -= std::min(holder.bytes(), rest);
    }
    if (rest != 0) {
      rows.push_back({bytes_text(rest),
                      std::ranges::all_of(card.holders(), &pb::Holder::has_bytes)
                          ? "the driver, and any process that cannot be seen from here"
                          : "those, the driver, and any process that cannot be seen from here"});
    }
    text += table(rows, "rl");
  }
  return text;
}

}  // namespace vramtap::tools
