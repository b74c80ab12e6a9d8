// Questions about a call that only its framework's names can answer.
#pragma once

#include <algorithm>
#include <vector>

#include "tools/attribute/frameworks/name_tests.h"
#include "tools/attribute/places.h"

namespace vramtap::tools {

inline bool has_frame(const Place& place, std::string_view Frame::* field, Words parts) {
  return std::ranges::any_of(place.stack.frames,
                             [&](const Frame& frame) { return contains_any(frame.*field, parts); });
}

// cat, stack and the like.
inline bool joins_blocks(const Place& place) {
  return has_word(
      place.origin.op.empty() ? place.origin.called : place.origin.op,
      {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "append"});
}

inline bool converts_dtype(const Place& place) {
  return place.origin.op == "float" || place.origin.op == "to" || place.origin.op == "type";
}

inline bool is_convolution(const Place& place) {
  return contains_any(place.origin.op, {"conv", "Conv"});
}

// An operator that works on all of an optimizer's weights at once.
inline bool is_foreach(const Place& place) { return place.origin.op.starts_with("_foreach"); }

// True inside an optimizer that takes fused=True on the GPU in every version.
inline bool can_fuse_optimizer(const Place& place) {
  return has_frame(place, &Frame::file, {"/torch/optim/adam.py", "/torch/optim/adamw.py"});
}

// The argument that tells this checkpoint loader which device to load to.
inline std::string_view device_argument_of_loader(const Place& place) {
  return has_frame(place, &Frame::file, {"/safetensors/"}) ? "device" : "map_location";
}

inline bool makes_fft_plan(const Place& place) { return place.origin.asked_by == "cuFFT"; }

inline bool can_limit_fft_plans(const Place& place) { return place.origin.package == "PyTorch"; }

// One call of a compiled JAX or TensorFlow function takes all its buffers with one stack.
inline bool shares_stack_between_buffers(const Place& place) {
  return has_frame(place, &Frame::module, {"/jaxlib/", "/jax_plugins/", "/tensorflow/"}) ||
         has_frame(place, &Frame::file, {"/jax/_src/", "/tensorflow/python/"});
}

// True inside a call of a compiled JAX function.
inline bool is_in_jitted_call(const Place& place) {
  return has_frame(place, &Frame::function, {"PJRT_LoadedExecutable_Execute"});
}

// True for a weight that one of PyTorch's optimizers has.
inline bool is_in_optimizer(const pb::Retainer& retainer) {
  const auto says_so = [](const std::string& text) { return contains_any(text, {"param_groups"}); };
  return std::ranges::any_of(retainer.also(), says_so) ||
         std::ranges::any_of(retainer.steps(), says_so);
}

// DistributedDataParallel's own memory in the pool is the buckets that it copies gradients into.
inline bool is_in_data_parallel(const Place& place) {
  return has_frame(place, &Frame::file, {"/torch/nn/parallel/distributed.py"});
}

// True while the modelled pool is serving a request.
inline bool is_inside_pool_request(const Place& place) {
  return has_frame(place, &Frame::function, {"CachingAllocator::malloc"});
}

// The frames outside the outermost call of a module, which say what loop made that call.
inline std::vector<Frame> callers_of_model(const std::vector<Frame>& frames) {
  const auto call = std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) {
    return frame.python && last_part(frame.function) == "_call_impl";
  });
  return {frames.rbegin(), call};
}

inline bool is_named_like_evaluation(const Place& place) {
  return std::ranges::any_of(callers_of_model(place.stack.frames), [](const Frame& frame) {
    return frame.python && has_word(last_part(frame.function),
                                    {"eval", "evaluate", "evaluation", "valid", "validate",
                                     "validation", "infer", "inference", "predict", "prediction"});
  });
}

// The innermost forward() method, which could be checkpointed.
inline std::optional<Frame> forward_method_of(const Place& place) {
  const std::optional<Frame>& inner =
      place.origin.library ? place.origin.library : place.origin.user;
  return inner && inner->function.ends_with("forward") ? inner : std::nullopt;
}

}  // namespace vramtap::tools
