// A jitted call's outputs lie beside the inputs that they replace. `bytes` is those outputs.
#pragma once

#include "tools/attribute/jitted_call.h"
#include "tools/diagnose/finding_base.h"

namespace vramtap::tools {

struct NoDonation : FindingBase {
  static constexpr std::string_view kName = "no_donation";
  static constexpr int kRank = 35;
  uint64_t allocated;

  static std::optional<NoDonation> find(const ProcessDevice& device) {
    const std::optional<JittedCall> call = jitted_call_at(device.blocks, device.figures);
    const uint64_t allocated = device.snapshot->allocated();
    if (!call || device.oom ||
        call->donatable - call->largest_donatable < threshold::kDonatable.of(allocated)) {
      return std::nullopt;
    }
    // Some array has to be whole while its successor is being computed.
    const PredictedPeak predicted{allocated - call->donatable + call->largest_donatable, true};
    return NoDonation{{.bytes = call->donatable, .place = call->place, .predicted = predicted},
                      allocated};
  }
};

}  // namespace vramtap::tools
