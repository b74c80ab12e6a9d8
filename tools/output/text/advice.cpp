// One wording() for each file in diagnose/findings. If one is missing, advise() does not compile.
#include "tools/output/text/advice.h"

#include <cmath>

#include "tools/attribute/frameworks/pools.h"
#include "tools/output/text/names.h"
#include "tools/output/text/words.h"

namespace vramtap::tools {
namespace {

Advice wording(const NoBackward& finding) {
  return {format("{} of {} is kept for a backward pass, and none has followed this call.",
                 bytes_text(finding.bytes), bytes_text(finding.allocated)),
          "Run this under torch.no_grad(). model.eval() does not turn autograd off."};
}

Advice wording(const LateFree& finding) {
  return {format("{} from {} steps was alive at once, until Python's cycle collector freed it.",
                 bytes_text(finding.bytes), finding.steps),
          "An object that holds these tensors refers to itself, directly or through others. Break "
          "the cycle, or call gc.collect() at each step."};
}

Advice wording(const DuplicateLoad& finding) {
  return {format("A checkpoint is on the GPU beside the model: {} is there twice.",
                 bytes_text(finding.bytes)),
          format("Load it with {}=\"cpu\", and delete it after load_state_dict().",
                 finding.device_argument)};
}

Advice wording(const SecondCopy& finding) {
  const std::string bytes = bytes_text(finding.bytes);
  if (finding.form == SecondCopy::Form::kGradientBuckets) {
    return {
        format("The gradients are there twice: DDP's buckets hold {} beside them.", bytes),
        "Give DistributedDataParallel gradient_as_bucket_view=True." + prediction_text(finding)};
  }
  const std::string message = format("{} in {} has the same shapes as the weights of {}.", bytes,
                                     path_text(finding.copy), path_text(finding.original));
  if (finding.form == SecondCopy::Form::kIdleTensors) {
    return {message, "It is seldom used, so keep it on the CPU." + prediction_text(finding)};
  }
  return {message + " No optimizer was seen to have it.",
          "If both have the same values, share one. For a reference model, compute its outputs "
          "beforehand, or train an adapter and turn that off instead." +
              prediction_text(finding)};
}

Advice wording(const NoDonation& finding) {
  return {
      format("{} of {} is the outputs of a jitted call, beside inputs of the same sizes that are "
             "dropped right after it.",
             bytes_text(finding.bytes), bytes_text(finding.allocated)),
      "Give jax.jit donate_argnums for the arguments that the results replace." +
          prediction_text(finding) +
          " XLA uses outputs as scratch, so it may then take more of that."};
}

Advice wording(const Scratch& finding) {
  return {
      format("{} of the peak's {} is intermediate results that are freed a few operators later.",
             bytes_text(finding.bytes), bytes_text(finding.allocated)),
      format("Compute this in {} chunks, one after another.{}", finding.chunks,
             prediction_text(finding))};
}

Advice wording(const WarmupSpike& finding) {
  return {format("The peak is scratch memory in the warm-up, {} above the steady peak of {}.",
                 bytes_text(finding.bytes), bytes_text(finding.steady_peak)),
          finding.is_algorithm_search
              ? "cuDNN is trying algorithms. It makes do with less on a smaller card; to avoid the "
                "spike, set torch.backends.cudnn.benchmark = False."
              : "The steady peak is what the steps need. The pool can give the rest back after the "
                "warm-up."};
}

Advice wording(const OptimizerTemporaries& finding) {
  return {format("The peak is in the optimizer's step, where {} of {} is temporaries.",
                 bytes_text(finding.bytes), bytes_text(finding.allocated)),
          format("Give the optimizer {}foreach=False.", finding.can_fuse ? "fused=True, or " : "")};
}

Advice wording(const UpcastCopy& finding) {
  return {format("{} of {} is a float32 copy of a 16-bit tensor that is still alive.",
                 bytes_text(finding.bytes), bytes_text(finding.allocated)),
          "Convert and use it in chunks, or leave it in 16 bits."};
}

Advice wording(const RepeatedBuffers& finding) {
  const std::string bytes = bytes_text(finding.bytes);
  if (finding.owner == RepeatedBuffers::Owner::kStream) {
    return {format("Workspaces for {} streams hold {}.", finding.owners, bytes),
            "cuBLAS keeps one for each stream and thread. Reuse a few streams, or set a smaller "
            "CUBLAS_WORKSPACE_CONFIG."};
  }
  return {format("The buffers of {} process groups hold {}.", finding.owners, bytes),
          "Each group gets its own at its first collective. Reuse groups, destroy those that are "
          "done, or lower NCCL_BUFFSIZE."};
}

std::string private_pools_text(const IdleCache::InPrivatePools& cause) {
  if (cause.pools > 1) {
    return format(
        "{} CUDA graphs or private pools each keep memory of their own, {} in all. Capture the "
        "largest first, and give all the same pool=.",
        cause.pools, bytes_text(cause.bytes));
  }
  return format(
             "Of all that it reserved, {} is in {} segments of one private pool, which nothing "
             "else may use. ",
             bytes_text(cause.bytes), cause.segments) +
         (cause.graphs > 1 ? format("The job captured {} CUDA graphs. If that is one for each new "
                                    "shape, pad to a few shapes, or turn graphs off.",
                                    cause.graphs)
                           : "Make its largest request first, or use fewer sizes in it.");
}

Advice wording(const IdleCache& finding) {
  Advice advice{
      format("{} never had more than {} in use, but reserved {} beyond that.",
             pool_text(finding.pool), bytes_text(finding.most_in_use), bytes_text(finding.bytes)),
      finding.has_settings
          ? "vramtap fit says how much of that it can do without."
          : "If something else needs the room, have the pool give its cache back."};
  if (const auto* pools = std::get_if<IdleCache::InPrivatePools>(&finding.cause)) {
    advice.remedy = private_pools_text(*pools);
  } else if (const auto* streams = std::get_if<IdleCache::OnStreams>(&finding.cause)) {
    advice.remedy = format(
        "The cache is stranded on {} streams: a block is reused only on the stream that first "
        "asked for it. Make a few streams once, and reuse them.",
        streams->streams);
  } else if (const auto* small = std::get_if<IdleCache::InSmallSegments>(&finding.cause)) {
    advice.remedy = format(
        "Its segments are of {} sizes, and the smaller are too small for the larger requests. Run "
        "the largest batch first{}.",
        small->sizes, finding.has_settings ? "; vramtap fit tries other allocator settings" : "");
  }
  return advice;
}

Advice wording(const PendingFrees& finding) {
  return {
      format(
          "Up to {} was freed but could not be reused, because another stream had not caught up.",
          bytes_text(finding.bytes)),
      "The CPU runs ahead of the stream given to record_stream(). Wait for that stream every few "
      "steps, or use events instead."};
}

Advice wording(const Preallocation& finding) {
  const Framework framework = framework_of(finding.pool);
  const std::string taken =
      format("{} took {} of the card's {} at its first use", pool_text(finding.pool),
             bytes_text(finding.bytes), bytes_text(finding.card));
  const std::string remedy(framework.to_give_back);
  if (!finding.enough) {
    return {taken + ". How much of that it needs is not seen.", remedy};
  }
  const double megabytes = std::ceil(*finding.enough * static_cast<double>(finding.card) / kMiB);
  return {format("{}, and never had more than {} in use.", taken, bytes_text(finding.most_in_use)),
          format(fmt::runtime(framework.to_take_less), fmt::arg("variable", finding.variable),
                 fmt::arg("share", *finding.enough), fmt::arg("megabytes", megabytes)) +
              " Or have it take memory as it needs it. " + remedy};
}

Advice wording(const PinnedRounding& finding) {
  return {
      format("A pinned tensor of {} takes {} of host memory.", bytes_text(finding.tensor),
             bytes_text(finding.bytes)),
      format("PyTorch rounds pinned memory up to a power of two. Pin it in pieces of such sizes{}.",
             finding.setting.empty()
                 ? ""
                 : format(", or set {}={}:256", kAllocatorVariable, finding.setting))};
}

Advice wording(const IdleContext& finding) {
  return {format("This process has a CUDA context here{}, and allocates next to nothing in it.",
                 finding.bytes != 0 ? ", which costs " + bytes_text(finding.bytes) : ""),
          "Keep CUDA calls out of loader workers, and choose a rank's device before its first CUDA "
          "call; pinning memory is one."};
}

Advice with_evidence(const auto& finding, const std::string& directory) {
  Advice advice = wording(finding);
  advice.evidence = {place_text(finding.place, finding.shape, directory)};
  if (finding.retainer != nullptr) {
    advice.evidence.front() += ", kept by " + path_text(path_of(*finding.retainer));
  }
  return advice;
}

Advice with_evidence(const Leak& leak, const std::string& directory) {
  Advice advice = tools::wording(leak);
  advice.evidence = {leak_place_text(leak, directory)};
  return advice;
}

Advice with_evidence(const DeadMemory& dead, const std::string& directory) {
  const auto remedy_of = [](const auto& kind) { return wording(kind).remedy; };
  return dead_memory_advice(
      dead, dead.known_as.empty() ? "" : std::visit(remedy_of, dead.known_as[0]), directory);
}

}  // namespace

std::string prediction_text(const FindingBase& finding) {
  return finding.predicted ? format(" The peak would be {} {}.",
                                    finding.predicted->is_best_case ? "at best" : "about",
                                    bytes_text(finding.predicted->bytes))
                           : "";
}

Advice advise(const Finding& finding, const std::string& directory) {
  return std::visit([&](const auto& kind) { return with_evidence(kind, directory); }, finding);
}

}  // namespace vramtap::tools
