#include "tools/render/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tools/analysis/frameworks.h"
#include "tools/render/growth_text.h"
#include "tools/render/names.h"
#include "tools/render/words.h"

namespace vramtap::render {
namespace {

using analysis::Finding;
using Kind = analysis::FindingKind;
using fmt::format;

Advice idle_cache(const Finding& finding) {
  const std::string message =
      format("{} never had more than {} in use, but reserved {} beyond that.",
             pool_text(finding.name), bytes_text(finding.reference), bytes_text(finding.bytes));
  const analysis::IdleCache& cache = finding.cache;
  switch (cache.cause) {
    case analysis::IdleCache::Cause::kPrivatePools:
      return {
          "idle_cache", message,
          cache.count > 1
              ? format("{} CUDA graphs or private pools each keep memory of their own, {} in all. "
                       "Capture the largest first, and give all the same pool=.",
                       cache.count, bytes_text(cache.bytes))
              : format("Of all that it reserved, {} is in {} segments of one private pool, which "
                       "nothing else may use. {}",
                       bytes_text(cache.bytes), cache.segments,
                       cache.graphs > 1
                           ? format("The job captured {} CUDA graphs. If that is one for each new "
                                    "shape, pad to a few shapes, or turn graphs off.",
                                    cache.graphs)
                           : "Make its largest request first, or use fewer sizes in it.")};
    case analysis::IdleCache::Cause::kStreams:
      return {
          "idle_cache", message,
          format("The cache is stranded on {} streams: a block is reused only on the stream that "
                 "first asked for it. Make a few streams once, and reuse them.",
                 cache.count)};
    case analysis::IdleCache::Cause::kSizes:
      return {
          "idle_cache", message,
          format("Its segments are of {} sizes, and the smaller are too small for the larger "
                 "requests. Run the largest batch first{}.",
                 cache.count,
                 finding.name == "pytorch" ? "; vramtap fit tries other allocator settings" : "")};
    default:
      return {"idle_cache", message,
              finding.name == "pytorch"
                  ? "vramtap fit says how much of that it can do without."
                  : "If something else needs the room, have the pool give its cache back."};
  }
}

// Only these have a fused form on the GPU, in all versions.
std::string optimizer_remedy(const Finding& finding) {
  const bool can_fuse =
      finding.place != nullptr &&
      std::ranges::any_of(finding.place->stack.frames, [](const analysis::Frame& frame) {
        return frame.file.ends_with("/torch/optim/adam.py") ||
               frame.file.ends_with("/torch/optim/adamw.py");
      });
  return can_fuse ? "Give the optimizer fused=True, or foreach=False."
                  : "Give the optimizer foreach=False.";
}

std::string load_remedy(const Finding& finding) {
  const bool is_safetensors =
      finding.place != nullptr &&
      std::ranges::any_of(finding.place->stack.frames, [](const analysis::Frame& frame) {
        return frame.file.find("/safetensors/") != std::string_view::npos;
      });
  return format("Load it with {}=\"cpu\", and delete it after load_state_dict().",
                is_safetensors ? "device" : "map_location");
}

std::string warmup_remedy(const Finding& finding) {
  const analysis::Place* place = finding.place;
  if (place != nullptr && place->activity.is_probe &&
      (place->origin.op.find("conv") != std::string::npos ||
       place->origin.op.find("Conv") != std::string::npos)) {
    return "cuDNN is trying algorithms. It makes do with less on a smaller card; to avoid "
           "the spike, set torch.backends.cudnn.benchmark = False.";
  }
  return "The steady peak is what the steps need. The pool can give the rest back after the "
         "warm-up.";
}

Advice pinned_rounding(const Finding& finding) {
  const std::string setting =
      finding.setting.empty()
          ? ""
          : format(", or set {}={}:256", analysis::kAllocatorVariable, finding.setting);
  return {
      "pinned_rounding",
      format("A pinned tensor of {} takes {} of host memory.", bytes_text(finding.reference),
             bytes_text(finding.bytes)),
      format("PyTorch rounds pinned memory up to a power of two. Pin it in pieces of such sizes{}.",
             setting)};
}

Advice preallocation(const Finding& finding) {
  const analysis::Framework framework = analysis::framework_of(finding.name);
  const std::string taken =
      format("{} took {} of the card's {} at its first use", pool_text(finding.name),
             bytes_text(finding.bytes), bytes_text(finding.reference));
  const std::string remedy(framework.to_give_back);
  if (!finding.fraction) {
    return {"preallocation", taken + ". How much of that it needs is not seen.", remedy};
  }
  return {"preallocation",
          format("{}, and never had more than {} in use.", taken, bytes_text(finding.count)),
          format(fmt::runtime(framework.to_take_less), fmt::arg("variable", finding.setting),
                 fmt::arg("share", *finding.fraction),
                 fmt::arg("megabytes",
                          std::ceil(*finding.fraction * static_cast<double>(finding.reference) /
                                    analysis::kMiB))) +
              " Or have it take memory as it needs it. " + remedy};
}

Advice repeated_buffers(const Finding& finding) {
  if (finding.name == "workspace") {
    return {"repeated_buffers",
            format("Workspaces for {} streams hold {}.", finding.count, bytes_text(finding.bytes)),
            "cuBLAS keeps one for each stream and thread. Reuse a few streams, or set a smaller "
            "CUBLAS_WORKSPACE_CONFIG."};
  }
  return {
      "repeated_buffers",
      format("The buffers of {} process groups hold {}.", finding.count, bytes_text(finding.bytes)),
      "Each group gets its own at its first collective. Reuse groups, destroy those that are done, "
      "or lower NCCL_BUFFSIZE."};
}

}  // namespace

Advice advise(const Finding& finding) {
  const std::string bytes = bytes_text(finding.bytes);
  const std::string reference = bytes_text(finding.reference);
  switch (finding.kind) {
    case Kind::kNoBackward:
      return {"no_backward",
              format("{} of {} is kept for a backward pass, and none has followed this call.",
                     bytes, reference),
              "Run this under torch.no_grad(). model.eval() does not turn autograd off."};
    case Kind::kDuplicateLoad:
      return {"duplicate_load",
              format("A checkpoint is on the GPU beside the model: {} is there twice.", bytes),
              load_remedy(finding)};
    case Kind::kLateFree:
      return {"late_free",
              format("{} from {} steps was alive at once, until Python's cycle collector freed it.",
                     bytes, finding.count),
              "An object that holds these tensors refers to itself, directly or through others. "
              "Break the cycle, or call gc.collect() at each step."};
    case Kind::kWarmUpSpike:
      return {"warmup_spike",
              format("The peak is scratch memory in the warm-up, {} above the steady peak of {}.",
                     bytes, reference),
              warmup_remedy(finding)};
    case Kind::kOptimizerTemporaries:
      return {"optimizer_temporaries",
              format("The peak is in the optimizer's step, where {} of {} is temporaries.", bytes,
                     reference),
              optimizer_remedy(finding)};
    case Kind::kUpcastCopy:
      return {"upcast_copy",
              format("{} of {} is a float32 copy of a 16-bit tensor that is still alive.", bytes,
                     reference),
              "Convert and use it in chunks, or leave it in 16 bits."};
    case Kind::kRepeatedBuffers:
      return repeated_buffers(finding);
    case Kind::kIdleCache:
      return idle_cache(finding);
    case Kind::kPendingFrees:
      return {"pending_frees",
              format("Up to {} was freed but could not be reused, because another stream had not "
                     "caught up.",
                     bytes),
              "The CPU runs ahead of the stream given to record_stream(). Wait for that stream "
              "every few steps, or use events instead."};
    case Kind::kPreallocation:
      return preallocation(finding);
    case Kind::kPinnedRounding:
      return pinned_rounding(finding);
    case Kind::kIdleContext:
      return {"idle_context",
              format("This process has a CUDA context here{}, and allocates next to nothing in it.",
                     finding.bytes != 0 ? ", which costs " + bytes : ""),
              "Keep CUDA calls out of loader workers, and choose a rank's device before its first "
              "CUDA call; pinning memory is one."};
    default:
      return growth_advice(finding);
  }
}

}  // namespace vramtap::render
