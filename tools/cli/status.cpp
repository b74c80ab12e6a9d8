#include <iostream>
#include <stdexcept>

#include "collector/card/holders.h"
#include "collector/card/nvml.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"
#include "tools/output/json/json.h"

namespace vramtap::tools::cli {
namespace {

card::Nvml open_nvml() {
  try {
    return {};
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        std::string("cannot ask NVML: ") + error.what() +
        ". It comes with the NVIDIA driver; check that nvidia-smi works here.");
  }
}

std::vector<CardStatus> read_cards(const card::Nvml& nvml) {
  std::vector<CardStatus> cards;
  for (const card::Nvml::Handle device : nvml.devices()) {
    cards.push_back({nvml.describe(device), nvml.read_card(device)});
    for (pb::Holder& holder : *cards.back().card.mutable_holders()) {
      card::identify(holder);
    }
  }
  return cards;
}

}  // namespace

int status(bool json, bool serves) {
  const card::Nvml nvml = open_nvml();
  if (!serves) {
    print_result(json ? status_json(read_cards(nvml)) : status_text(read_cards(nvml)));
  }
  for (std::string request; serves && std::getline(std::cin, request);) {
    std::string reply = status_json(read_cards(nvml));
    std::erase(reply, '\n');
    print_result(reply + "\n");
  }
  return 0;
}

}  // namespace vramtap::tools::cli
