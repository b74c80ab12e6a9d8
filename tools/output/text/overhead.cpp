// The calls that made CUDA take memory for itself.
#include "tools/output/text/advice.h"
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"

namespace vramtap::tools {
namespace {

Advice cause_and_remedy(const OverheadOwner& owner) {
  switch (owner.cause) {
    case OverheadCause::kStackLimit:
      return {
          format("a stack limit of {}", bytes_text(owner.limit)),
          "The driver keeps that much for each thread that the card can hold. Leave the limit at "
          "its default of 1 KiB, or set it back once the kernel that needs more has run."};
    case OverheadCause::kOtherLimit:
      return {format("a limit of the context, set to {}", owner.limit),
              "Set it lower, or leave it at its default."};
    case OverheadCause::kCodeLoad:
      return {owner.calls == 1 ? "loading kernels" : format("{} loads of kernels", owner.calls),
              "Load only what is used, and only once. If CUDA_MODULE_LOADING is EAGER, unset it."};
    case OverheadCause::kFirstLaunch:
      return {owner.calls == 1 ? "a kernel's first launch"
                               : format("the first launches of {} kernels", owner.calls),
              "A first launch loads the kernel, and enlarges the stack of every thread to what it "
              "needs. Look for large local arrays in it (nvcc -Xptxas -v), or set the stack limit "
              "back to 1 KiB after it."};
    case OverheadCause::kGraph:
      return {"instantiating " + count_text(owner.calls, "CUDA graph", "CUDA graphs"),
              "Capture fewer or smaller graphs, and delete those that are done."};
  }
  return {};
}

}  // namespace

Advice wording(const Overhead& finding) {
  const Advice advice = cause_and_remedy(finding.owner);
  return {
      format("CUDA took {} for itself because of {}.", bytes_text(finding.bytes), advice.message),
      format("{} Without that, the footprint would be at best {}.", advice.remedy,
             bytes_text(finding.footprint - std::min(finding.footprint, finding.bytes)))};
}

std::string overhead_text(const DeviceReport& device, size_t top, const std::string& directory) {
  constexpr uint64_t kLeastShown = 32 * kMiB;
  Rows rows;
  for (const OverheadOwner& owner : device.overhead_owners) {
    if (owner.bytes >= kLeastShown && rows.size() < top) {
      rows.push_back({bytes_text(owner.bytes), cause_and_remedy(owner).message,
                      place_text(owner.place, nullptr, directory)});
    }
  }
  return table(rows, "rll");
}

}  // namespace vramtap::tools
