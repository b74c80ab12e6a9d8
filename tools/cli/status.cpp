#include "tools/render/status.h"

#include <stdexcept>

#include "collector/card/holders.h"
#include "collector/card/nvml.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace vramtap::cli {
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

}  // namespace

int status(bool json) {
  const card::Nvml nvml = open_nvml();
  std::vector<render::CardStatus> cards;
  for (const card::Nvml::Handle device : nvml.devices()) {
    cards.push_back({nvml.describe(device), nvml.read_card(device).value_or(pb::Card{})});
    for (pb::Holder& holder : *cards.back().card.mutable_holders()) {
      card::identify(holder);
    }
  }
  print_result(json ? render::status_json(cards) : render::status_text(cards));
  return 0;
}

}  // namespace vramtap::cli
